package workspace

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
)

// stagingName is the folder in which files arrive, on either side, so that each
// takes its place whole or not at all.
const stagingName = ".sandbox-incoming"

// staging is that folder. Whoever has it is the only one of us to write to the tree.
type staging struct {
	*tree
	into *tree
}

// stage waits its turn, and clears away what a kill has left. Several sandboxes
// may have one project, so the lock is on that.
func stage(ctx context.Context, into *tree) (*staging, error) {
	top := into.top()
	// Where directories cannot be locked, as on NFS, the checks before each rename must do.
	if err := flock.WaitFile(ctx, into.open[0].file, flock.Exclusive); err != nil && ctx.Err() != nil {
		return nil, err
	}
	if err := errors.Join(top.RemoveAll(stagingName), top.Mkdir(stagingName, 0o777)); err != nil {
		return nil, err
	}
	t, err := openTree(filepath.Join(top.Name(), stagingName))
	return &staging{t, into}, err
}

func (s *staging) close() {
	s.tree.close()
	_ = s.into.top().RemoveAll(stagingName)
	_ = unix.Flock(s.into.open[0].fd(), unix.LOCK_UN)
}

// create makes f with what fill writes. Then it calls finish, unless f is a link.
func (s *staging) create(f file, fill func(io.Writer) error, finish func(fd int) error) error {
	dir, name, err := s.parent(f.path, true)
	if err != nil {
		return err
	}
	if f.Mode == filemode.Symlink {
		var target strings.Builder
		if f.size > maxPath {
			return errMalformed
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
	fd, err := unix.Openat(dir.fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return &fs.PathError{Op: "create", Path: f.path, Err: err}
	}
	if err = fill(descriptor(fd)); err == nil {
		err = finish(fd)
	}
	return errors.Join(err, os.NewSyscallError("close", unix.Close(fd)))
}

// install puts the staged f in the place of what was seen. It gives a file the
// permissions and the time, unless they are 0.
func (s *staging) install(seen stat, f file, perm fs.FileMode, mtime int64) error {
	if perm != 0 && f.IsFile() {
		if err := s.top().Chmod(f.path, perm); err != nil {
			return err
		}
	}
	if mtime != 0 && f.IsFile() {
		if err := s.top().Chtimes(f.path, time.Time{}, time.Unix(0, mtime)); err != nil {
			return err
		}
	}
	return s.into.replace(seen, s.tree, f.path)
}

// flusher makes new files durable: each by itself if they are few, or else all at once.
type flusher struct {
	file func(fd int) error
	all  func() error
}

func (t *tree) flusher(files int) flusher {
	const few = 32
	if files <= few {
		return flusher{unix.Fsync, func() error { return nil }}
	}
	return flusher{func(int) error { return nil }, func() error { return os.NewSyscallError("syncfs", unix.Syncfs(t.open[0].fd())) }}
}

// flushFolders makes durable which files are at the paths.
func (t *tree) flushFolders(paths []string) error {
	folders := map[string]bool{}
	for _, p := range paths {
		for dir := path.Dir(p); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	flush := t.flusher(len(folders))
	for dir := range folders {
		// It may have gone with its last file, or be a conflict.
		if f, _, err := t.parent(strings.TrimPrefix(dir+"/.", "./"), false); err == nil {
			if err := flush.file(f.fd()); err != nil {
				return &fs.PathError{Op: "flush", Path: dir, Err: err}
			}
		}
	}
	return flush.all()
}
