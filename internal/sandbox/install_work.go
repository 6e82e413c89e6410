package sandbox

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/workspace"
)

// beforeInstall is where a guest keeps the unapplied files that an install has overwritten.
const beforeInstall = "/home/agent/.before-install"

// keepingWork runs an install in a sandbox that may have unapplied work. It copies those files first, and keeps the copies
// of those that change. It puts none back, since the change may as well be an agent's.
func (s *Sandbox) keepingWork(ctx context.Context, w *workspace.Workspace, install func() error) error {
	before, err := w.Unapplied(ctx)
	if err != nil {
		return hint.With(fmt.Errorf("look for work that the install could overwrite: %w", err), "--no-install leaves the install out")
	}
	dir := beforeInstall + time.Now().Format("/2006-01-02-150405.000")
	var copied []string
	for _, c := range before.Changes {
		if c.Kind != workspace.Deleted {
			copied = append(copied, c.Path)
		}
	}
	if len(copied) > 0 {
		// A file may have gone meanwhile.
		const each = `for f; do cp -a --parents "./$f" "$0" || [ ! -e "$f" ] || exit 255; done`
		script := fmt.Sprintf(`mkdir -p %s; xargs -0 sh -c '%s' %[1]s; chown -hR 1000:1000 %[3]s; sync`, dir, each, beforeInstall)
		if err := s.runAsRoot(ctx, script, nulSeparated(copied)); err != nil {
			return err
		}
	}
	failure := install()
	after, err := w.Unapplied(ctx)
	if err != nil {
		if len(copied) > 0 {
			s.warnf("the sandbox has its work from before the install in %s", dir)
		}
		return failure
	}
	changed := workspace.DifferingPaths(before.Changes, after.Changes)
	var overwritten, untouched []string
	for _, path := range copied {
		if _, isChanged := slices.BinarySearch(changed, path); isChanged {
			overwritten = append(overwritten, path)
		} else {
			untouched = append(untouched, path)
		}
	}
	if len(untouched) > 0 {
		_ = s.runAsRoot(ctx, fmt.Sprintf(`cd %s; xargs -0 rm -rf --; find %s -depth -type d -exec rmdir {} + || true`, dir, beforeInstall), nulSeparated(untouched))
	}
	if len(changed) > 0 {
		s.warnf("the install has changed %s, which now counts as the sandbox's work", Some(changed))
	}
	if len(overwritten) > 0 {
		s.warnf("%s had work that you have not applied; the sandbox keeps that version in %s", Some(overwritten), dir)
	}
	return failure
}

func nulSeparated(names []string) io.Reader { return strings.NewReader(strings.Join(names, "\x00")) }
