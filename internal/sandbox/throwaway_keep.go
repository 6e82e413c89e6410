package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
)

// keptPrefix begins the name of a throwaway that has outlived its `sandbox run`.
const keptPrefix = "kept-"

// While either mark exists, whoever ends a throwaway keeps it: its own command,
// or after a kill its supervisor and the next sweep.
func (d dir) unfinishedMark() string { return d.file("keep.unfinished") }
func (d dir) keepMark() string       { return d.file("keep") }

func (d dir) isToBeKept() bool { return exists(d.unfinishedMark()) || exists(d.keepMark()) }

func (d dir) keepNothing() { _, _ = os.Remove(d.unfinishedMark()), os.Remove(d.keepMark()) }

// KeepThrowaway has the throwaway called name stay as a stopped sandbox when it
// is closed. It returns the name that it will have.
func (m *Manager) KeepThrowaway(name string) (string, error) {
	return keptPrefix + name, os.WriteFile(m.dir(name).keepMark(), nil, 0o600)
}

// Finish says that the work of a throwaway with UpOptions.KeepsWork is applied or
// given up. Without that, the throwaway is kept once a command has begun in it.
func (t *Throwaway) Finish() { _ = os.Remove(t.dir.unfinishedMark()) }

// FinishIfEmpty is Finish for a throwaway in which there is nothing to apply.
func (t *Throwaway) FinishIfEmpty(ctx context.Context, opts UpOptions) {
	r := t.supervisor.record
	file, err := opts.Load(r.Project)
	if err != nil || !exists(t.dir.unfinishedMark()) {
		return
	}
	if work, err := t.manager.workspace(r, file).Unapplied(ctx); err == nil && work.IsEmpty() {
		t.Finish()
	}
}

// keep turns a throwaway that has stopped into a sandbox, and returns its name.
// After a kill it can be repeated. The caller has the throwaway's name lock.
func (m *Manager) keep(ctx context.Context, d dir) (string, error) {
	name, lock, err := m.lockFreeName(ctx, keptPrefix+filepath.Base(string(d)))
	if err != nil {
		return "", err
	}
	defer lock.release()
	r, err := d.read()
	if err != nil {
		return "", err
	}
	if err := durable.Sync(d.disk()); err != nil {
		return "", err
	}
	if err := d.update(r, r.copyNamed(name)); err != nil {
		return "", err
	}
	if err := durable.Rename(string(d), string(m.dir(name))); err != nil {
		return "", err
	}
	m.dir(name).keepNothing()
	return name, nil
}

// endOrphan keeps or deletes the sandbox called name, if it is a throwaway whose
// command and supervisor have gone. The caller has its name lock.
func (m *Manager) endOrphan(ctx context.Context, name string) {
	d := m.dir(name)
	r, err := d.read()
	isKept := strings.HasPrefix(name, throwawayPrefix) && d.isToBeKept()
	if err != nil || !r.Throwaway && !isKept || d.isRunning() {
		return
	}
	if !isKept {
		_, _ = d.discard()
	} else if kept, err := m.keep(ctx, d); err == nil {
		m.Report.Warnf("a `sandbox run --apply` was cut short, so its work is kept in the sandbox %s", kept)
	}
}
