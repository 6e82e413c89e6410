package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sandbox/sandbox/internal/durable"
)

// WorkTree is a checkout of any layout: plain, linked, or a submodule. Unlike a vault it
// belongs to the user, so this package only adds objects and branches to it.
type WorkTree struct {
	Top       string
	GitDir    string // its own
	CommonDir string // shared by all of the repository's work trees
	getenv    Getenv
}

// WorkTreeAt returns the work tree whose top is dir, if there is one. getenv may be nil if the
// caller reads none of the user's settings, such as the identity or the ignore rules.
func WorkTreeAt(dir string, getenv Getenv) (WorkTree, bool) {
	w := WorkTree{Top: dir, GitDir: filepath.Join(dir, ".git"), getenv: getenv}
	w.GitDir = cmp.Or(readPathFile(w.GitDir, "gitdir:"), w.GitDir)
	if resolved, err := filepath.EvalSymlinks(w.GitDir); err == nil {
		w.GitDir = resolved
	}
	w.CommonDir = cmp.Or(readPathFile(filepath.Join(w.GitDir, "commondir"), ""), w.GitDir)
	return w, exists(filepath.Join(w.GitDir, "HEAD")) && exists(filepath.Join(w.CommonDir, "objects"))
}

// WorkTreeAround returns the nearest work tree that holds dir.
func WorkTreeAround(dir string, getenv Getenv) (WorkTree, bool) {
	for ; ; dir = filepath.Dir(dir) {
		if w, ok := WorkTreeAt(dir, getenv); ok || dir == filepath.Dir(dir) {
			return w, ok
		}
	}
}

// IsLinked reports whether w is a linked work tree that its repository knows of.
// An unpacked archive can claim to be one.
func (w WorkTree) IsLinked() bool {
	known, _ := filepath.EvalSymlinks(readPathFile(filepath.Join(w.GitDir, "gitdir"), ""))
	return filepath.Dir(filepath.Dir(w.GitDir)) == w.CommonDir && known == filepath.Join(w.Top, ".git")
}

// Relative returns a path inside w as git names it.
func (w WorkTree) Relative(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, w.Top), "/")
}

// readPathFile returns the path that one of git's one-line files names, or "".
func readPathFile(file, prefix string) string {
	data, _ := os.ReadFile(file)
	path, ok := strings.CutPrefix(string(data), prefix)
	if path = strings.TrimSpace(path); !ok || path == "" {
		return ""
	}
	return relativeTo(filepath.Dir(file), path)
}

func relativeTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Unsupported says why this package cannot read the history, as in "uses SHA-256
// object names", or returns "".
func (w WorkTree) Unsupported() string {
	return unsupported(readConfig(filepath.Join(w.CommonDir, "config")))
}

func unsupported(settings *config.Config) string {
	switch extension := settings.Section("extensions").Option; {
	case cmp.Or(extension("objectformat"), "sha1") != "sha1":
		return "uses SHA-256 object names"
	case cmp.Or(extension("refstorage"), "files") != "files":
		return "keeps its refs in a reftable"
	default:
		return ""
	}
}

// ObjectDirs returns the directory of its objects, then those that it borrows from.
func (w WorkTree) ObjectDirs() []string {
	dirs := []string{filepath.Join(w.CommonDir, "objects")}
	for i := 0; i < len(dirs); i++ {
		list, _ := os.ReadFile(filepath.Join(dirs[i], "info", "alternates"))
		for line := range strings.Lines(string(list)) {
			line = strings.TrimSpace(line)
			if dir := relativeTo(dirs[i], line); line != "" && line[0] != '#' && !slices.Contains(dirs, dir) && exists(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// OpenObjects returns a Repo that is good for reading objects and for batches.
// As in git, the commits at which a shallow clone ends have no parents.
func (w WorkTree) OpenObjects() (*Repo, error) {
	dirs := w.ObjectDirs()
	d := &objectStore{dir: dirs[0], borrowed: dirs[1:]}
	ends := map[ID]bool{}
	list, _ := os.ReadFile(filepath.Join(w.CommonDir, "shallow"))
	for name := range strings.FieldsSeq(string(list)) {
		ends[IDOrZero(name)] = true
	}
	read := func(id ID) (object, error) {
		obj, err := d.read(id)
		if err == nil && ends[id] {
			tree, _, _ := commitLinks(obj.data)
			obj.data = relink(obj.data, tree, nil, messageOf(obj.data))
		}
		return obj, err
	}
	// `git gc` removes what a kill leaves under this name.
	return &Repo{Objects{read}, w.Top, w, d, filepath.Join(d.dir, "tmp_pack_")}, d.rescan()
}

// Head returns what HEAD holds: "ref: " and a branch, or a commit.
func (w WorkTree) Head() string {
	data, _ := os.ReadFile(filepath.Join(w.GitDir, "HEAD"))
	return strings.TrimSpace(string(data))
}

// Refs returns the object that each ref names, in hex. It has "HEAD" too once
// there is a commit, and no other symbolic ref.
func (w WorkTree) Refs() (map[string]string, error) {
	ids, err := readRefs(w.CommonDir)
	if err != nil {
		return nil, err
	}
	refs := make(map[string]string, len(ids)+1)
	for name, id := range ids {
		refs[name] = id.String()
	}
	head := w.Head()
	if branch, ok := strings.CutPrefix(head, "ref: "); ok {
		head = refs[branch]
	}
	if _, err := ParseID(head); err == nil {
		refs["HEAD"] = head
	}
	return refs, nil
}

// IsCheckedOut reports whether any of the repository's work trees is on the branch.
func (w WorkTree) IsCheckedOut(branch string) bool {
	dirs := []string{w.CommonDir}
	linked, _ := os.ReadDir(filepath.Join(w.CommonDir, "worktrees"))
	for _, entry := range linked {
		dirs = append(dirs, filepath.Join(w.CommonDir, "worktrees", entry.Name()))
	}
	return slices.ContainsFunc(dirs, func(dir string) bool { return WorkTree{GitDir: dir}.Head() == "ref: "+branch })
}

// MoveBranch moves a branch from old, which is "" for a new branch, under git's own lock. The
// caller must exclude other sandbox processes from the same branch.
func (w WorkTree) MoveBranch(branch, old string, to ID) error {
	path := filepath.Join(w.CommonDir, branch)
	if err := createLock(context.Background(), path+".lock", 0); err != nil {
		return err
	}
	defer os.Remove(path + ".lock")
	refs, err := w.Refs()
	if err != nil {
		return err
	}
	if refs[branch] != old {
		return fmt.Errorf("git has just moved %s", branch)
	}
	if err := w.logMove(branch, old, to); err != nil {
		return err
	}
	// Its temporary file begins with a dot, as no ref may.
	return durable.WriteFile(path, []byte(to.String()+"\n"), 0o644)
}

// logMove appends to the branch's reflog, through which git keeps the branch's earlier
// commits.
func (w WorkTree) logMove(branch, old string, to ID) error {
	path := filepath.Join(w.CommonDir, "logs", branch)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%s %s %s\tsandbox: fetch\n", cmp.Or(old, ID{}.String()), to, Signature{w.author(), time.Now()})
	return errors.Join(err, log.Close())
}
