package state

import (
	"context"
	"crypto/rand"
	"os"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
)

const (
	throwawayPrefix = "run-"
	// keptPrefix begins the name of a throwaway that has outlived its `sandbox run`.
	keptPrefix = "kept-"
)

// NewThrowaway returns a directory with a random name.
func (h Home) NewThrowaway() Dir { return h.dir(throwawayPrefix + strings.ToLower(rand.Text()[:10])) }

// Kept returns where the throwaway d goes if it is kept.
func (d Dir) Kept() Dir { return d.Home().dir(keptPrefix + d.Name()) }

// MarkUnfinished says that the throwaway may have work which is still to be applied.
func (d Dir) MarkUnfinished() error { return os.WriteFile(d.unfinishedMark(), nil, 0o600) }

// IsUnfinished reports whether that mark is set.
func (d Dir) IsUnfinished() bool { return exists(d.unfinishedMark()) }

// MarkFinished takes that mark away.
func (d Dir) MarkFinished() { _ = os.Remove(d.unfinishedMark()) }

// MarkKeep says that the throwaway has work which could not be applied.
func (d Dir) MarkKeep() error { return os.WriteFile(d.keepMark(), nil, 0o600) }

// IsToBeKept reports whether either mark is set. Whoever ends the throwaway then keeps
// it: its own command or, after a kill, its supervisor and the next sweep.
func (d Dir) IsToBeKept() bool { return d.IsUnfinished() || exists(d.keepMark()) }

// ClearMarks takes both marks away.
func (d Dir) ClearMarks() { _, _ = os.Remove(d.unfinishedMark()), os.Remove(d.keepMark()) }

// Keep turns a throwaway that has stopped into an ordinary sandbox. After a kill
// it can be repeated. The caller has the throwaway's name lock.
func (d Dir) Keep(ctx context.Context) (Dir, error) {
	to, lock, err := d.Kept().LockFree(ctx, func(string) func() { return func() {} })
	if err != nil {
		return "", err
	}
	defer lock.Release()
	r, err := d.Read()
	if err != nil {
		return "", err
	}
	if err := durable.Sync(d.Live().Disk()); err != nil {
		return "", err
	}
	if err := d.Update(r, r.CopyNamed(to.Name())); err != nil {
		return "", err
	}
	if err := d.MoveTo(to); err != nil {
		return "", err
	}
	to.ClearMarks()
	return to, nil
}

// endOrphan keeps or deletes d, if it is a throwaway whose command and supervisor
// have gone. It returns where it has kept it, or "". The caller has the name lock.
func (d Dir) endOrphan(ctx context.Context) (kept Dir) {
	r, err := d.Read()
	isKept := strings.HasPrefix(d.Name(), throwawayPrefix) && d.IsToBeKept()
	switch {
	case err != nil || !r.Throwaway && !isKept || d.HasSupervisor():
	case isKept:
		kept, _ = d.Keep(ctx)
	default:
		_, _ = d.Delete()
	}
	return kept
}
