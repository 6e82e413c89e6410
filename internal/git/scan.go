package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
)

// Status is how the work tree differs from the commit that is checked out.
type Status struct {
	Head    ID
	Changes []Change // what a commit would record, sorted by path
	Skipped []string // links, devices, forbidden names and oversized files, which are never committed
	index   index
}

// Paths returns the files that a commit would hold, sorted.
func (s Status) Paths() []string {
	paths := make([]string, len(s.index))
	for i, e := range s.index {
		paths[i] = e.path
	}
	return paths
}

// Status compares the work tree with Head, and writes nothing.
func (r *Repo) Status(ctx context.Context) (Status, error) {
	head, err := r.Head()
	if err != nil {
		return Status{}, err
	}
	s := scanner{repo: r, cached: readIndex(r.gitPath("index")), store: func(data []byte) (ID, error) { return BlobID(data), nil }}
	return s.scan(ctx, head)
}

// Salvage commits the work tree's additions and edits on top of parent, on no branch. It takes
// no lock, so it works whatever state git is in. It records no deletions, because a file may
// be missing only because of that state.
func (r *Repo) Salvage(ctx context.Context, parent ID, message string) (commit ID, skipped []string, err error) {
	batch := r.NewBatch()
	defer batch.Discard()
	s := scanner{repo: r, store: batch.PutBlob}
	status, err := s.scan(ctx, parent)
	edits := map[string]Entry{}
	for _, c := range status.Changes {
		if !c.New.IsZero() {
			edits[c.Path] = c.New
		}
	}
	if err != nil || len(edits) == 0 {
		return parent, status.Skipped, err
	}
	if commit, err = batch.CommitEdits(parent, edits, message); err != nil {
		return ID{}, nil, err
	}
	return commit, status.Skipped, batch.Keep()
}

// scanner sees the work tree as `git add --all` would. Symbolic links and
// submodules stay as the commit has them: they are neither added nor removed.
type scanner struct {
	repo   *Repo
	cached index
	store  func([]byte) (ID, error)
	slots  chan struct{} // for goroutines beyond the first
	seen   atomic.Int64
}

func (s *scanner) scan(ctx context.Context, head ID) (Status, error) {
	commit, err := s.repo.Commit(head)
	if err != nil {
		return Status{}, err
	}
	s.slots = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	top := &folder{tree: commit.Tree, ignore: Patterns{}.with(s.repo.gitPath("info/exclude"), "")}
	if err := s.scanFolder(ctx, top); err != nil {
		return Status{}, err
	}
	status := Status{Head: head, index: make(index, 0, s.seen.Load())}
	top.collect(&status)
	slices.SortFunc(status.Changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return status, nil
}

// folder is one directory's part of a Status.
type folder struct {
	path    string // "" or ending in "/"
	tree    ID     // as committed
	absent  bool   // from the work tree
	ignored bool
	ignore  Patterns

	Status
	children []*folder
}

// collect appends the entries below f in the index's order, which is by whole path.
func (f *folder) collect(all *Status) {
	all.Changes, all.Skipped = append(all.Changes, f.Changes...), append(all.Skipped, f.Skipped...)
	files := f.index
	for _, child := range f.children {
		rest := files.from(child.path)
		all.index, files = append(all.index, files[:len(files)-len(rest)]...), rest
		child.collect(all)
	}
	all.index = append(all.index, files...)
}

func (s *scanner) scanFolder(ctx context.Context, f *folder) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := s.list(f); err != nil {
		return err
	}
	var group errgroup.Group
	for _, child := range f.children {
		select {
		case s.slots <- struct{}{}:
			group.Go(func() error {
				defer func() { <-s.slots }()
				return s.scanFolder(ctx, child)
			})
		default:
			if err := s.scanFolder(ctx, child); err != nil {
				_ = group.Wait()
				return err
			}
		}
	}
	return group.Wait()
}

// list fills in f for its own entries.
func (s *scanner) list(f *folder) error {
	committed, err := s.repo.tree(f.tree)
	if err != nil {
		return err
	}
	var dir *os.File
	var present []treeEntry
	if !f.absent {
		if dir, err = os.Open(filepath.Join(s.repo.Dir, f.path)); err == nil {
			defer dir.Close()
			present, err = s.readDir(f, dir, committed)
		}
		if err != nil && (f.path == "" || !errors.Is(err, fs.ErrNotExist)) { // it may just have been moved
			return err
		}
	}
	cached := s.cached.from(f.path)
	f.index = make(index, 0, len(present))
	for before, now := range pairs(committed, present) {
		name := cmp.Or(before.name, now.name)
		if before.isDir() || now.isDir() {
			child := &folder{path: f.path + name + "/", tree: before.ID, absent: now.IsZero(), ignore: f.ignore, ignored: f.ignores(name, true)}
			if !child.ignored || !before.IsZero() {
				f.children = append(f.children, child)
			}
			continue
		}
		known := cached.take(f.path, name)
		e := indexEntry{path: known.path}
		switch {
		case before.IsZero() && known.IsZero() && f.ignores(name, false):
		case now.IsFile():
			if err := s.readFile(dir, name, &e, known, before.ID); errors.Is(err, ErrLimit) {
				f.Skipped, e.Entry, e.stat = append(f.Skipped, e.path), before.Entry, fileStat{}
			} else if err != nil {
				return err
			}
		case !before.IsZero() && !before.IsFile():
			e.Entry, e.stat, e.skip = before.Entry, known.stat, now.IsZero()
		case !now.IsZero():
			f.Skipped = append(f.Skipped, e.path)
			e.Entry = before.Entry
		}
		if e.Entry != before.Entry {
			f.Changes = append(f.Changes, Change{e.path, before.Entry, e.Entry})
		}
		if !e.IsZero() {
			f.index = append(f.index, e)
		}
	}
	return nil
}

// readDir returns the entries of dir in git's order, with a mode that tells only
// a directory from a file from anything else. It also takes in any .gitignore.
func (s *scanner) readDir(f *folder, dir *os.File, committed []treeEntry) ([]treeEntry, error) {
	found, err := dir.ReadDir(-1)
	if err != nil {
		return nil, err
	}
	if limit := VaultLimits().Files; s.seen.Add(int64(len(found))) > int64(limit) || strings.Count(f.path, "/") >= maxDepth {
		err := fmt.Errorf("%s is %w of %d files, in folders %d deep", s.repo.Dir, ErrLimit, limit, maxDepth)
		return nil, hint.With(err, "list the folders that are not notes in its .gitignore")
	}
	entries := make([]treeEntry, 0, len(found))
	for _, d := range found {
		e := treeEntry{d.Name(), Entry{Mode: filemode.Symlink}}
		switch {
		case e.name == ".git":
			continue
		case !safefs.ValidName(e.name):
		case d.IsDir():
			if at, ok := slices.BinarySearchFunc(committed, e, compareEntries); !ok || committed[at].IsFile() {
				e.Mode = filemode.Dir // and not the place of a link or a submodule
			}
		case d.Type().IsRegular():
			e.Mode = filemode.Regular
			if e.name == ".gitignore" {
				f.ignore = f.ignore.with(filepath.Join(dir.Name(), e.name), f.path)
			}
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, compareEntries)
	return entries, nil
}

// readFile fills in e, which stays zero if the file has just gone.
func (s *scanner) readFile(dir *os.File, name string, e *indexEntry, known indexEntry, committed ID) error {
	var st unix.Stat_t
	if err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "stat", Path: filepath.Join(dir.Name(), name), Err: err}
	}
	e.Mode, e.stat = filemode.Regular, statOf(&st)
	if st.Mode&0o100 != 0 {
		e.Mode = filemode.Executable
	}
	if e.stat == known.stat && known.ID == committed {
		e.ID = committed
		return nil
	}
	if st.Size > VaultLimits().Object {
		return ErrLimit
	}
	file, err := os.OpenFile(filepath.Join(dir.Name(), name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		e.Entry = Entry{}
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	data := make([]byte, st.Size)
	n, err := io.ReadFull(file, data)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) { // a writer may have cut it since
		return err
	}
	e.ID, err = s.store(data[:n])
	return err
}

func (f *folder) ignores(name string, isDir bool) bool {
	return f.ignored || f.ignore.Match(f.path+name, isDir)
}
