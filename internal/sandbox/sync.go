package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/workspace"
)

// The values of Settings.Sync.
const (
	// SyncAuto sends the host's changes before each command.
	SyncAuto = "auto"
	// SyncManual sends the first copy, and then nothing until Integrate.
	SyncManual = "manual"
)

// SyncModes lists what Settings.Sync may be.
var SyncModes = []string{SyncAuto, SyncManual}

// Sync sends a running sandbox what has changed in its project, which need not be
// the one that the command was run in. It returns nil if there is no project.
func (m *Manager) Sync(ctx context.Context, name string, opts UpOptions) (*workspace.Workspace, error) {
	r, err := m.dir(name).read()
	if err != nil || r.Project == "" {
		return nil, err
	}
	if !m.projectIsThere(r) {
		m.Report.Warnf("the project of %s is no longer at %s, so nothing is sent", name, r.Project)
		return nil, nil
	}
	file, err := opts.Load(r.Project)
	if err != nil {
		return nil, err
	}
	w := m.workspace(r, file)
	w.Volatile = w.Volatile && !opts.KeepsWork
	if r.Settings.Sync == SyncManual && m.dir(name).workspaceStatus() != nil {
		return w, nil
	}
	finish := m.Report.Spin("Sending the project")
	synced, err := w.Sync(ctx)
	finish()
	m.Watch.Lap("send the project")
	if err != nil && hint.Of(err) == "" {
		err = hint.With(fmt.Errorf("send the project to %s: %w", name, err), "put that right and repeat the command; `sandbox shell` opens all the same")
	}
	if m.warnOfUnsent(name, synced); err == nil {
		for _, a := range synced.Apart {
			m.Report.Warnf("%s", describeApart(name, a))
		}
	}
	return w, err
}

// Integrate is `sandbox sync`. It fails unless the sandbox then has all that the host has.
func (m *Manager) Integrate(ctx context.Context, name string, opts UpOptions) (workspace.Integrated, error) {
	w, err := m.Workspace(ctx, name, opts)
	if err != nil {
		return workspace.Integrated{}, err
	}
	finish := m.Report.Spin("Sending the project")
	done, err := w.Integrate(ctx)
	finish()
	m.warnOfUnsent(name, done.Synced)
	switch unsent := slices.Concat(done.Held, done.Open); {
	case err != nil:
	case len(done.Conflicts) > 0:
		err = fmt.Errorf("git has left a conflict in %s: %s", name, Some(done.Conflicts))
		err = hint.With(err, "`git status` in `sandbox shell %s` shows it; any uncommitted work is also in a stash until it is resolved", name)
	case len(done.Apart) > 0 && done.Apart[0].Why == workspace.Midway:
		err = hint.With(fmt.Errorf("%s %s", name, workspace.Midway), "finish or abort that in `sandbox shell %s`", name)
	case len(done.Apart) > 0:
		err = fmt.Errorf("%s is on another branch than you are, so your files stay out", name)
		err = hint.With(err, "switch back here; or in `sandbox shell %s`, switch to or rebase on %s", name, done.Apart[0].Host)
	case len(unsent) > 0:
		err = fmt.Errorf("%s lacks your changes to %s", name, Some(unsent))
	}
	return done, err
}

// warnOfUnsent names each time what a command will not see, and once what is newly kept out.
func (m *Manager) warnOfUnsent(name string, synced workspace.Synced) {
	for _, warning := range synced.Warnings {
		m.Report.Warnf("%s", warning)
	}
	if len(synced.Held) > 0 {
		m.Report.Warnf("%s keeps its own %s, which you have changed too and which does not merge; `sandbox apply -n %[1]s` settles that", name, Some(synced.Held))
	}
	if len(synced.Open) > 0 {
		m.Report.Warnf("%s keeps its own %s, without your changes, while a process there is writing to it", name, Some(synced.Open))
	}
	if len(synced.Lacking) > 0 {
		m.Report.Warnf("%s has taken back your uncommitted edits to %s; `sandbox sync -n %[1]s` sends them again", name, Some(synced.Lacking))
	}
	if len(synced.Discarded) > 0 {
		m.Report.Warnf("you have discarded the applied changes to %s, so %s loses them too; `sandbox undo` makes them pending again", Some(synced.Discarded), name)
	}
	wasHidden := map[workspace.Hidden]bool{}
	for _, h := range synced.Before.Hidden {
		wasHidden[h] = true
	}
	var hidden []string
	for _, h := range synced.Hidden {
		if (h.Reason == workspace.Credentials || h.Reason == workspace.OnceIgnored) && !wasHidden[h] {
			hidden = append(hidden, fmt.Sprintf("%s (%s)", h.Path, h.Reason))
		}
	}
	if len(hidden) > 0 {
		m.Report.Warnf("kept %s out of %s; a file goes in if git tracks it, or workspace.include in %s names it", Some(hidden), name, config.FileName)
	}
}

// describeApart is the line that says why a sandbox runs without the host's latest files.
func describeApart(name string, a workspace.Apart) string {
	subject := name
	if a.Repo != "." {
		subject = a.Repo + " in " + name
	}
	switch {
	case a.Why == workspace.Midway:
		return fmt.Sprintf("%s %s, so your changes wait", subject, a.Why)
	case a.Host == "":
		return fmt.Sprintf("%s %s, so the files of the branch that you are on now wait for `sandbox sync -n %s`", subject, a.Why, name)
	default:
		return fmt.Sprintf("%s %s, so it has your commits only as %s, and your edits wait; `sandbox sync -n %s` brings them in", subject, a.Why, a.Host, name)
	}
}
