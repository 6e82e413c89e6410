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

// Staging is that folder. Whoever has it is the only one of us to write to the tree.
type Staging struct {
	*Tree
	target *Tree
}

// OpenStaging waits its turn, and clears away what a kill has left. Several sandboxes
// may have one project, so the lock is on that.
func OpenStaging(ctx context.Context, into *Tree) (*Staging, error) {
	top := into.Root()
	// Where directories cannot be locked, as on NFS, the checks before each rename must do.
	if err := flock.WaitFile(ctx, into.dirs[0].file, flock.Exclusive); err != nil && ctx.Err() != nil {
		return nil, err
	}
	if err := errors.Join(top.RemoveAll(hide.StagingDir), top.Mkdir(hide.StagingDir, 0o777)); err != nil {
		return nil, err
	}
	t, err := Open(filepath.Join(top.Name(), hide.StagingDir))
	return &Staging{t, into}, err
}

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

// Install puts the staged f in the place of what was seen. It gives a file the
// permissions and the time, unless they are 0.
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

// Flusher makes new files durable: each by itself if they are few, or else all at once.
type Flusher struct {
	File func(fd int) error
	All  func() error
}

func (t *Tree) NewFlusher(files int) Flusher {
	const few = 32
	if files <= few {
		return Flusher{unix.Fsync, func() error { return nil }}
	}
	return Flusher{func(int) error { return nil }, func() error { return os.NewSyscallError("syncfs", unix.Syncfs(t.dirs[0].FD())) }}
}

// FlushDirs makes durable which files are at the paths.
func (t *Tree) FlushDirs(paths []string) error {
	folders := map[string]bool{}
	for _, p := range paths {
		for dir := path.Dir(p); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	flush := t.NewFlusher(len(folders))
	for dir := range folders {
		// It may have gone with its last file, or be a conflict.
		if f, _, err := t.Parent(strings.TrimPrefix(dir+"/.", "./"), false); err == nil {
			if err := flush.File(f.FD()); err != nil {
				return &fs.PathError{Op: "flush", Path: dir, Err: err}
			}
		}
	}
	return flush.All()
}
