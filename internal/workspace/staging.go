package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
