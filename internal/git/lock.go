package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

// ourLockMode marks the lock files that this package makes. git never uses this
// mode, so a lock that a killed process left behind can be recognised and removed.
const ourLockMode = 0o500

// createLock takes git's lock at path, which ends in ".lock", and waits up to
// timeout for git to release it. Removing the file releases the lock. The caller
// must exclude other sandbox processes, since their locks would look stale.
func createLock(ctx context.Context, path string, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ; {
		f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, ourLockMode)
		switch {
		case err == nil:
			return f.Close()
		case errors.Is(err, fs.ErrNotExist): // git removes the folders that packed refs leave empty
			err = os.MkdirAll(filepath.Dir(path), 0o777)
		case !errors.Is(err, fs.ErrExist):
		case hasMode(path, ourLockMode):
			err = os.Remove(path)
		case !time.Now().Before(deadline):
			err = hint.With(fmt.Errorf("git holds %s", path), "let git finish; if none is running, remove that file")
		default:
			time.Sleep(10 * time.Millisecond)
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func hasMode(path string, mode fs.FileMode) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode() == mode
}

// IsMerging reports whether git is in the middle of a merge, rebase, cherry-pick or revert in w.
func (w WorkTree) IsMerging() bool {
	return slices.ContainsFunc([]string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"},
		func(name string) bool { return exists(filepath.Join(w.GitDir, name)) })
}
