package workspace

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// hostRepo is a repository of the project's, as it is now. Its methods that read
// history give the zero answer for what cannot be read, as past the end of a
// shallow clone: the callers then assume the least.
type hostRepo struct {
	filetree.Repo
	// exotic says why its history cannot be read, or is "".
	exotic string
	head   wire.String // what its HEAD file holds
	commit git.ID
	refs   map[string]string

	settings func() *config.Config
	rules    func() git.Attributes
	filters  func() []string

	opening sync.Once
	objects *git.Repo
	// trees has the files of the commits that have been read whole.
	trees map[git.ID][]filetree.File
	older map[filetree.File]bool // see olderVersions

	// standing is the guest's answer, and stands the host's commit that its work builds on.
	standing wire.Standing
	stands   git.ID
	// hasOlderWork says that the guest has commits or a stash, which may hold edits of the host's.
	hasOlderWork bool
	course
}

func openRepo(found filetree.Repo) (*hostRepo, error) {
	r := &hostRepo{Repo: found, exotic: found.Exotic(), head: wire.String(found.Head()), trees: map[git.ID][]filetree.File{}}
	r.settings = sync.OnceValue(r.Settings)
	r.rules = sync.OnceValue(func() git.Attributes { return r.Attributes(r.AttributeRules) })
	r.filters = sync.OnceValue(r.activeFilters)
	var err error
	r.refs, err = r.Refs()
	r.commit = git.IDOrZero(r.refs["HEAD"])
	return r, err
}

// store returns nil if the history cannot be read.
func (r *hostRepo) store() *git.Repo {
	r.opening.Do(func() {
		if objects, err := r.OpenObjects(); err == nil && r.exotic == "" {
			r.objects = objects
		}
	})
	return r.objects
}

func (r *hostRepo) close() {
	if r.objects != nil {
		r.objects.Close()
	}
}

func (r *hostRepo) has(id git.ID) bool { return !id.IsZero() && r.store() != nil && r.store().Has(id) }

// contains reports whether commit is part of the history of tip. The zero commit is part of all.
func (r *hostRepo) contains(tip, commit git.ID) bool {
	if tip == commit || commit.IsZero() {
		return true
	}
	if !r.has(tip) || !r.has(commit) {
		return false
	}
	contains, _ := r.store().Contains(tip, commit)
	return contains
}

// mergeBase returns the newest commit that both have.
func (r *hostRepo) mergeBase(a, b git.ID) git.ID {
	if !r.has(a) || !r.has(b) {
		return git.ID{}
	}
	if history, _ := r.store().Compare(a, b); len(history.Bases) > 0 {
		return history.Bases[0]
	}
	return git.ID{}
}

// changes returns what differs between two commits, by the project's paths.
func (r *hostRepo) changes(from, to git.ID) ([]git.Change, error) {
	if r.store() == nil {
		return nil, errNoHistory
	}
	all, err := r.store().DiffCommits(from, to)
	inside := all[:0]
	for _, c := range all {
		if path, ok := r.ProjectPath(c.Path); ok {
			c.Path = path
			inside = append(inside, c)
		}
	}
	return inside, err
}

// filesOf returns the sorted entries of a commit, without their sizes.
func (r *hostRepo) filesOf(commit git.ID) []filetree.File {
	files, ok := r.trees[commit]
	if !ok {
		changes, _ := r.changes(git.ID{}, commit)
		for _, c := range changes {
			files = append(files, filetree.File{Path: c.Path, Entry: c.New})
		}
		slices.SortFunc(files, filetree.ByPath)
		r.trees[commit] = files
	}
	return files
}

// entryAt returns the file or link that a commit has at a path of the project.
func (r *hostRepo) entryAt(commit git.ID, path string) (e git.Entry) {
	if files, ok := r.trees[commit]; ok {
		e = filetree.Find(files, path).Entry
	} else if r.has(commit) {
		c, _ := r.store().Commit(commit)
		e, _ = r.store().EntryAt(c.Tree, r.GitPath(path))
	}
	if isGitlink(e) {
		return git.Entry{}
	}
	return e
}

// expectLookups prepares for so many calls of entryAt.
func (r *hostRepo) expectLookups(commit git.ID, count int) {
	if count > 500 {
		r.filesOf(commit)
	}
}

// branchOf returns the branch that a HEAD file names, or "".
func branchOf(head wire.String) string {
	if name, ok := strings.CutPrefix(string(head), "ref: refs/heads/"); ok {
		return name
	}
	return ""
}

// lineEnds returns git's attribute "text" for a path, which is "" where git
// converts nothing, and whether a checkout writes CRLF.
func (r *hostRepo) lineEnds(path string) (text string, writesCRLF bool) {
	core, name := r.settings().Section("core").Option, r.GitPath(path)
	text, eol, autocrlf := r.rules().Value(name, "text"), r.rules().Value(name, "eol"), strings.ToLower(core("autocrlf"))
	switch {
	case text == git.AttributeUnset:
		return "", false
	case text == "" && eol != "":
		text = git.AttributeSet
	case text == "" && (autocrlf == "true" || autocrlf == "input"):
		text = "auto"
	}
	return text, text != "" && cmp.Or(eol, map[string]string{"true": "crlf", "input": "lf"}[autocrlf], core("eol")) == "crlf"
}

var lf, crlf = []byte("\n"), []byte("\r\n")

// toWorking gives what git stores the line ends that it would check out.
func (r *hostRepo) toWorking(path string, stored []byte) []byte {
	text, writesCRLF := r.lineEnds(path)
	if !writesCRLF || text == "auto" && (!isText(stored) || bytes.IndexByte(stored, '\r') >= 0) {
		return stored
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(stored, crlf, lf), lf, crlf)
}

// toStored gives a file the line ends that git would store in the place of before.
func (r *hostRepo) toStored(path string, working, before []byte) []byte {
	if text, _ := r.lineEnds(path); text == "" || text == "auto" && (!isText(working) || bytes.Contains(before, crlf)) {
		return working
	}
	return bytes.ReplaceAll(working, crlf, lf)
}
