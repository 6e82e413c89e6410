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

// hostRepo is the current state of one of the project's repositories. Methods that read
// history return the zero value for what cannot be read, as past the end of a shallow clone,
// and callers then make the most cautious assumption.
type hostRepo struct {
	filetree.Repo
	// unsupported says why the history cannot be read, or is "".
	unsupported string
	head        wire.String // what its HEAD file holds
	commit      git.ID
	refs        map[string]string

	settings func() *config.Config
	rules    func() git.Attributes
	filters  func() []string

	opening sync.Once
	objects *git.Repo
	// trees has the files of the commits that have been read whole.
	trees map[git.ID][]filetree.File
	older map[filetree.File]bool // see olderVersions

	// guestHead is what the guest reported of its HEAD. guestBase is the host commit that the
	// guest's work builds on.
	guestHead wire.HeadState
	guestBase git.ID
	// hasOlderWork reports that the guest has commits or a stash, which may hold the host's
	// edits.
	hasOlderWork bool
	syncPlan
}

func openRepo(found filetree.Repo) (*hostRepo, error) {
	r := &hostRepo{Repo: found, unsupported: found.Unsupported(), head: wire.String(found.Head()), trees: map[git.ID][]filetree.File{}}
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
		if objects, err := r.OpenObjects(); err == nil && r.unsupported == "" {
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

// contains reports whether commit is in the history of tip. Every history contains the zero
// commit.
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

// expectLookups reads a commit's whole tree if that is cheaper than count calls of entryAt.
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

// toWorking converts a stored file to the line endings that git would check out.
func (r *hostRepo) toWorking(path string, stored []byte) []byte {
	text, writesCRLF := r.lineEnds(path)
	if !writesCRLF || text == "auto" && (!isText(stored) || bytes.IndexByte(stored, '\r') >= 0) {
		return stored
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(stored, crlf, lf), lf, crlf)
}

// toStored converts a working file to the line endings that git would store. before is the
// previously stored content.
func (r *hostRepo) toStored(path string, working, before []byte) []byte {
	if text, _ := r.lineEnds(path); text == "" || text == "auto" && (!isText(working) || bytes.Contains(before, crlf)) {
		return working
	}
	return bytes.ReplaceAll(working, crlf, lf)
}
