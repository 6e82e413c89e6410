package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Output is Apply for paths that git may ignore. It deletes nothing, and keeps the
// guest's permissions and times. A file that was never sent is replaced, unless
// it has changed since w.Started.
func (w *Workspace) Output(ctx context.Context, paths []string) (Applied, error) {
	return w.apply(ctx, reviewOptions{only: filetree.NewScope(paths), named: filetree.NewScope(paths), isOutput: true}, undo.Out)
}

// refusesOutput applies the rules of Apply to a file of an output, except that a path which
// the user named is accepted even if it is hidden.
func (r *review) refusesOutput(c Change, b hide.Rules) bool {
	named := r.named[slices.IndexFunc(r.named, func(p string) bool { return filetree.Scope{p}.Covers(c.Path) })]
	if b.Forbids(named) {
		b.HidePatterns = nil
	}
	if b.Forbids(c.Path) || c.isUnsafe(r.host) {
		return true
	}
	there, _ := r.host.Stat(c.Path)
	if sent, _ := r.listed(c.Path); named == c.Path || there.IsZero() || sent.Exempt || filetree.Contains(r.files, c.Path) {
		return false
	}
	why, err := r.host.FindSecret(there.File, nil)
	// An ignored archive is likely to be the previous output, and may be replaced whatever it holds.
	if _, isListed := r.listed(c.Path); isListed && err == nil && why == "" {
		why, err = r.host.FindSecretMember(there.File, nil)
	}
	isSecretFolder := func(name string) bool { return hide.ByFolder(name) != "" }
	return err != nil || why != "" || hide.ByName(c.Path) != "" || slices.ContainsFunc(strings.Split(c.Path[len(named):], "/"), isSecretFolder)
}

// isOldOutput reports whether the host's file is one that an output may replace unmerged.
func (a *applier) isOldOutput(s step) bool {
	// File times come from a coarse clock, so they are never ahead of the real time.
	return a.isOutput && s.base.IsZero() && !filetree.Contains(a.files, s.Path) && time.Unix(0, s.host.Ctime).Before(a.Started)
}

// finishOutput creates the output's empty folders, and returns an error for each named path
// that is missing or refused.
func (a *applier) finishOutput() (err error) {
	rules := a.hideRulesFor(a.found)
	for _, f := range a.folders {
		// Check a folder by the rules for a file inside it.
		if inside := f.Path + "/file"; rules.Forbids(f.Path) || (Change{Path: inside}).isUnsafe(a.host) || strings.EqualFold(path.Base(f.Path), config.FileName) {
			continue
		}
		if dir, name, blocked := a.host.Parent(f.Path, true); blocked == nil {
			if failure := unix.Mkdirat(dir.FD(), name, uint32(f.Stamp)&0o777|0o700); failure != nil && !errors.Is(failure, fs.ErrExist) {
				err = &fs.PathError{Op: "mkdir", Path: f.Path, Err: failure}
			}
		}
	}
	rules.HidePatterns = nil
	for _, p := range a.named {
		switch {
		case slices.Contains(a.missing, p):
			err = errors.Join(err, fmt.Errorf("the sandbox has no %s", path.Join(wire.Workspace, p)))
		case slices.Contains(a.Refused, p), rules.Forbids(p):
			err = errors.Join(err, hint.With(fmt.Errorf("a sandbox may not write to %s", p), "name a folder that holds only output"))
		}
	}
	return err
}
