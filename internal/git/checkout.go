package git

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/safefs"
)

// journal records a checkout that has begun. Each step of a checkout is safe to repeat, so the
// next transaction runs it again.
type journal struct {
	Version int    `json:"version"`
	From    string `json:"from"`
	To      string `json:"to"`
}

const journalVersion = 1

func (r *Repo) journalPath() string { return filepath.Join(r.Dir, OwnDir, "checkout.json") }

// Recover finishes a checkout that was killed, for callers that only read.
func (r *Repo) Recover(ctx context.Context) error {
	if !exists(r.journalPath()) {
		return nil
	}
	return r.Update(ctx, func(*Txn) error { return nil })
}

func (t *Txn) resumeCheckout() error {
	j, err := durable.ReadJSON[journal](t.repo.journalPath(), journalVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if to, err := ParseID(j.To); err == nil && j.From == t.Head.String() && t.repo.Has(to) {
		_, err = t.Checkout(to)
		return err
	}
	return os.Remove(t.repo.journalPath()) // it had finished, or the user has moved on with git
}

// Checkout moves the branch and the work tree to a commit that the repository holds, and
// returns what changed. It overwrites or deletes only files that match Head; any other file in
// the way becomes a conflict copy. It never follows or creates a symbolic link.
func (t *Txn) Checkout(commit ID) ([]Change, error) {
	changes, err := t.repo.DiffCommits(t.Head, commit)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if !safefs.ValidPath(c.Path) {
			return nil, fmt.Errorf("commit %s holds the forbidden path %q", Short(commit), c.Path)
		}
	}
	root, err := os.OpenRoot(t.repo.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := durable.WriteJSON(t.repo.journalPath(), journal{journalVersion, t.Head.String(), commit.String()}); err != nil {
		return nil, err
	}
	files := workTree{t.repo, root}
	entries, err := files.apply(changes)
	if err != nil {
		return nil, err
	}
	// Flush before the branch moves. After that, a file that a crash reverts would look like an
	// edit.
	if err := files.flush(changes); err != nil {
		return nil, err
	}
	if err := t.advance(commit, t.index.with(entries)); err != nil {
		return nil, err
	}
	return changes, os.Remove(t.repo.journalPath())
}

type workTree struct {
	repo *Repo
	root *os.Root
}

// apply returns an index entry for each change.
func (w workTree) apply(changes []Change) (index, error) {
	entries := make(index, len(changes))
	byDir := map[string][]int{}
	for i, c := range changes {
		entries[i] = indexEntry{path: c.Path, Entry: c.New, skip: !c.New.IsFile()}
		if c.New.IsFile() {
			byDir[path.Dir(c.Path)] = append(byDir[path.Dir(c.Path)], i)
		} else if err := w.remove(c); err != nil {
			return nil, err
		}
	}
	for dir := range byDir {
		if err := w.makeDir(dir); err != nil {
			return nil, err
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for name, files := range byDir {
		group.Go(func() error {
			dir, err := w.root.Open(name)
			if err != nil {
				return err
			}
			defer dir.Close()
			for _, i := range files {
				if entries[i].stat, err = w.write(dir, changes[i]); err != nil {
					return fmt.Errorf("writing %s: %w", filepath.Join(w.repo.Dir, changes[i].Path), err)
				}
			}
			return nil
		})
	}
	return entries, group.Wait()
}

// maxSyncs is the most files and folders that are flushed one by one. For more, flushing the
// whole filesystem is faster, even with other processes' writes.
const maxSyncs = 100

// flush makes the changes that apply wrote durable.
func (w workTree) flush(changes []Change) error {
	touched := map[string]bool{}
	for _, c := range changes {
		for p := c.Path; !touched[p]; p = path.Dir(p) {
			touched[p] = true
		}
		if len(touched) > maxSyncs {
			return w.sync(".", unix.Syncfs)
		}
	}
	var group errgroup.Group
	group.SetLimit(16) // concurrent calls share one commit of the filesystem's journal
	for p := range touched {
		group.Go(func() error { return w.sync(p, unix.Fsync) })
	}
	return group.Wait()
}

func (w workTree) sync(p string, call func(fd int) error) error {
	f, err := w.root.OpenFile(p, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil // it was deleted, or the user has put something else there
	}
	defer f.Close()
	if err := call(int(f.Fd())); err != nil && !errors.Is(err, unix.EINVAL) {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}

func (w workTree) makeDir(dir string) error {
	if safefs.IsRealDir(w.root, dir) {
		return nil
	}
	if err := w.makeDir(path.Dir(dir)); err != nil {
		return err
	}
	if _, err := w.root.Lstat(dir); err == nil {
		if err := w.moveToConflictCopy(dir); err != nil {
			return err
		}
	}
	return w.root.Mkdir(dir, 0o777)
}

// content returns what the file at p holds, if it is a regular file of a size
// that could have been committed.
func (w workTree) content(p string) (data []byte, ok bool) {
	if info, err := w.root.Lstat(p); err != nil || !info.Mode().IsRegular() || info.Size() > VaultLimits().Object {
		return nil, false
	}
	data, err := w.root.ReadFile(p)
	return data, err == nil
}

// remove deletes a file unless it was edited, and the folders that this empties.
func (w workTree) remove(c Change) error {
	if !safefs.IsRealDir(w.root, path.Dir(c.Path)) {
		return nil
	}
	if data, ok := w.content(c.Path); ok && BlobID(data) == c.Old.ID {
		if err := w.root.Remove(c.Path); err != nil {
			return err
		}
	}
	for dir := path.Dir(c.Path); dir != "." && w.root.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}

func (w workTree) write(dir *os.File, c Change) (fileStat, error) {
	data, err := w.repo.Blob(c.New.ID)
	if err != nil {
		return fileStat{}, err
	}
	name := path.Base(c.Path)
	if c.Old.IsZero() {
		if stat, err := create(dir, name, data, c.New.Mode); !errors.Is(err, fs.ErrExist) {
			return stat, err
		}
	}
	temps, err := w.root.Open(tempDir)
	if err != nil {
		return fileStat{}, err
	}
	defer temps.Close()
	temp := rand.Text()
	if _, err := create(temps, temp, data, c.New.Mode); err != nil {
		return fileStat{}, err
	}
	// Check the destination last, to leave an editor the least time to change it. A prefix of a
	// new file is expected: a kill during create leaves one.
	found, ok := w.content(c.Path)
	expected := ok && (BlobID(found) == c.Old.ID || bytes.Equal(found, data) || c.Old.IsZero() && bytes.HasPrefix(data, found))
	info, err := w.root.Lstat(c.Path)
	switch {
	case err != nil: // nothing is there
	case !expected:
		if err := w.moveToConflictCopy(c.Path); err != nil {
			return fileStat{}, err
		}
	case c.Old.Mode == c.New.Mode: // a private note stays private
		_ = unix.Fchmodat(int(temps.Fd()), temp, uint32(info.Mode().Perm()), 0)
	}
	if err := unix.Renameat(int(temps.Fd()), temp, int(dir.Fd()), name); err != nil {
		return fileStat{}, err
	}
	return fileStat{}, nil // unknown, so the next scan reads the file
}

func create(dir *os.File, name string, data []byte, mode filemode.FileMode) (fileStat, error) {
	perm := uint32(0o666)
	if mode == filemode.Executable {
		perm = 0o777
	}
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, perm)
	if err != nil {
		return fileStat{}, err
	}
	f := os.NewFile(uintptr(fd), name)
	var st unix.Stat_t
	_, err = f.Write(data)
	err = errors.Join(err, unix.Fstat(fd, &st), f.Close())
	return statOf(&st), err
}

// moveToConflictCopy renames whatever is at p to a conflict copy. An empty folder is deleted
// instead.
func (w workTree) moveToConflictCopy(p string) error {
	if safefs.IsRealDir(w.root, p) && w.root.Remove(p) == nil {
		return nil
	}
	data, _ := w.content(p)
	aside := ConflictPath(p, BlobID(data))
	for exists(filepath.Join(w.repo.Dir, aside)) {
		aside = ConflictPath(p, BlobID([]byte(aside)))
	}
	return w.root.Rename(p, aside)
}
