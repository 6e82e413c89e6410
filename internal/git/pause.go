package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// pauseGit waits until no git is running in r, and blocks any that starts until the returned
// file is closed. git fails if it finds index.lock taken, but it opens HEAD first, and a lease
// on HEAD blocks that open. The lease blocks this process's opens too.
//
// It returns nil if the filesystem has no leases, or if git keeps the index locked.
func (r *Repo) pauseGit(ctx context.Context) *os.File {
	// A git that takes longer is most likely waiting for a pager or an editor.
	const timeout = 2 * time.Second
	for deadline := time.Now().Add(timeout); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		head, err := os.Open(r.gitPath("HEAD"))
		if err != nil {
			return nil
		}
		isLate := time.Now().After(deadline)
		_, err = unix.FcntlInt(head.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		if err == nil && (isLate || !r.hasGitRunning()) && !exists(r.gitPath("index.lock")) {
			return head
		}
		if head.Close(); isLate || err != nil && !errors.Is(err, unix.EAGAIN) {
			return nil
		}
	}
	return nil
}

// hasGitRunning reports whether a git has its working directory in r.
func (r *Repo) hasGitRunning() bool {
	dir, _ := filepath.EvalSymlinks(r.Dir)
	processes, _ := filepath.Glob("/proc/[0-9]*")
	return slices.ContainsFunc(processes, func(process string) bool {
		if cwd, _ := os.Readlink(process + "/cwd"); !strings.HasPrefix(cwd+"/", dir+"/") {
			return false
		}
		name, _ := os.ReadFile(process + "/comm")
		return string(name) == "git\n"
	})
}
