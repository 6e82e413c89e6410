package filetree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// stagedFiles has the one name that git always passes over, so that `git add` never takes
// files that are arriving, or that a crash has left.
const stagedFiles = hide.StagingDir + "/.git"

// Staging is the hide.StagingDir of a tree. While it is open, no other sandbox process writes
// to that tree.
type Staging struct {
	*Tree
	target *Tree
}

// OpenStaging locks the tree, and empties what an interrupted command left in its staging
// folder. The lock is on the tree's directory, because several sandboxes may share a project.
func OpenStaging(ctx context.Context, into *Tree) (*Staging, error) {
	top := into.Root()
	// Where directories cannot be locked, as on NFS, rely on the checks before each rename.
	if err := flock.WaitFile(ctx, into.dirs[0].file, flock.Exclusive); err != nil && ctx.Err() != nil {
		return nil, err
	}
	if err := errors.Join(top.RemoveAll(hide.StagingDir), top.MkdirAll(stagedFiles, 0o777)); err != nil {
		return nil, err
	}
	t, err := Open(filepath.Join(top.Name(), stagedFiles))
	return &Staging{t, into}, err
}

// Close deletes the staging folder, and unlocks the tree.
func (s *Staging) Close() {
	s.Tree.Close()
	_ = s.target.Root().RemoveAll(hide.StagingDir)
	_ = unix.Flock(s.target.dirs[0].FD(), unix.LOCK_UN)
}

// Create makes f with what fill writes. Then it calls finish, unless f is a link.
func (t *Tree) Create(f File, fill func(io.Writer) error, finish func(fd int) error) error {
	dir, name, err := t.Parent(f.Path, true)
	if err != nil {
		return err
	}
	if f.Mode == filemode.Symlink {
		var target strings.Builder
		if f.Size > MaxPath {
			return ErrMalformed
		}
		if err := fill(&target); err != nil {
			return err
		}
		return dir.root.Symlink(target.String(), name)
	}
	mode := uint32(0o666)
	if f.Mode == filemode.Executable {
		mode = 0o777
	}
	fd, err := unix.Openat(dir.FD(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return &fs.PathError{Op: "create", Path: f.Path, Err: err}
	}
	if err = fill(RawFile(fd)); err == nil {
		err = finish(fd)
	}
	return errors.Join(err, os.NewSyscallError("close", unix.Close(fd)))
}

// Install replaces seen with the staged f. It sets a regular file's permissions and time,
// unless they are 0.
func (s *Staging) Install(seen Stat, f File, perm fs.FileMode, mtime int64) error {
	if perm != 0 && f.IsFile() {
		if err := s.Root().Chmod(f.Path, perm); err != nil {
			return err
		}
	}
	if mtime != 0 && f.IsFile() {
		if err := s.Root().Chtimes(f.Path, time.Time{}, time.Unix(0, mtime)); err != nil {
			return err
		}
	}
	return s.target.Replace(seen, s.Tree, f.Path)
}

// Flusher makes new files durable. Callers call File for each file and then All, of which only
// one does the work.
type Flusher struct {
	File func(fd int) error
	All  func() error
}

// NewFlusher returns a Flusher that uses fsync for a few files, and one syncfs for many.
func (t *Tree) NewFlusher(files int) Flusher {
	const few = 32
	if files <= few {
		return Flusher{unix.Fsync, func() error { return nil }}
	}
	return Flusher{func(int) error { return nil }, func() error { return os.NewSyscallError("syncfs", unix.Syncfs(t.dirs[0].FD())) }}
}

// FlushDirs flushes every folder above the paths, which makes renames and deletions durable.
func (t *Tree) FlushDirs(paths []string) error {
	folders := map[string]bool{}
	for _, p := range paths {
		for dir := path.Dir(p); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	flush := t.NewFlusher(len(folders))
	for dir := range folders {
		// The folder may have been deleted with its last file, or a file may be in its place.
		if f, _, err := t.Parent(strings.TrimPrefix(dir+"/.", "./"), false); err == nil {
			if err := flush.File(f.FD()); err != nil {
				return &fs.PathError{Op: "flush", Path: dir, Err: err}
			}
		}
	}
	return flush.All()
}
