package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/workspace"
)

// syncWorkspace sends a running sandbox what has changed in its project, which need not be
// the caller's. The workspace is nil without a project, and if nothing could be tried.
func (s *Sandbox) syncWorkspace(ctx context.Context) (*workspace.Workspace, error) {
	r, w, err := s.workspaceToSync()
	if w == nil {
		return nil, err
	}
	// A manual sandbox gets only the first copy.
	if r.Settings.Sync == spec.SyncManual && s.workspaceStatus() != nil {
		return w, nil
	}
	finish := s.m.Report.Spin("Sending the project")
	synced, err := w.Sync(ctx)
	finish()
	s.m.Watch.Lap("send the project")
	if err != nil && hint.Of(err) == "" {
		err = hint.With(fmt.Errorf("send the project to %s: %w", r.Name, err), "put that right and repeat the command; `sandbox shell` opens all the same")
	}
	s.warnOfSync(synced, err)
	s.retryWatch(ctx, r)
	return w, err
}

// workspaceToSync returns the workspace under the project's trusted settings, or nil if nothing can be sent.
func (s *Sandbox) workspaceToSync() (state.Record, *workspace.Workspace, error) {
	r, err := s.dir.Read()
	if err != nil || r.Project == "" {
		return r, nil, err
	}
	if !s.m.Home.ProjectIsThere(r) {
		s.warnf("the project of %s is no longer at %s, so nothing is sent", r.Name, r.Project)
		return r, nil, nil
	}
	file, err := s.m.settingsFile(r.Project)
	if err != nil {
		return r, nil, err
	}
	return r, s.workspace(r, file), nil
}

// warnOfSync says what the guest lacks after a sync that ended with err.
func (s *Sandbox) warnOfSync(synced workspace.Synced, err error) {
	if s.warnOfUnsent(synced); err == nil {
		for _, a := range synced.Apart {
			s.warnf("%s", describeApart(s.Name(), a))
		}
	}
}

// workspaceStatus says how the last sync went. It is nil before the first.
func (s *Sandbox) workspaceStatus() *workspace.Report {
	report, err := (&workspace.Workspace{State: s.dir.Live().Workspace()}).LastReport()
	if err != nil {
		return nil
	}
	return &report
}

// Sync brings the host's commits and edits into the sandbox's work. It fails unless the sandbox then has them all.
func (s *Sandbox) Sync(ctx context.Context) (workspace.Integrated, error) {
	w, err := s.openWorkspace(ctx)
	if err != nil {
		return workspace.Integrated{}, err
	}
	finish := s.m.Report.Spin("Sending the project")
	done, err := w.Integrate(ctx)
	finish()
	s.warnOfUnsent(done.Synced)
	switch name, unsent := s.Name(), slices.Concat(done.Held, done.Open); {
	case err != nil:
		return done, err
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
	return done, errcode.Conflict.Wrap(err)
}

// warnOfUnsent names each time what a command will not see, and once what is newly kept out.
func (s *Sandbox) warnOfUnsent(synced workspace.Synced) {
	name := s.Name()
	for _, warning := range synced.Warnings {
		s.warnf("%s", warning)
	}
	if len(synced.Held) > 0 {
		s.warnf("%s keeps its own %s, which you have changed too and which does not merge; `sandbox apply -n %[1]s` settles that", name, Some(synced.Held))
	}
	if len(synced.Open) > 0 {
		s.warnf("%s keeps its own %s, without your changes, while a process there is writing to it", name, Some(synced.Open))
	}
	if len(synced.LostEdits) > 0 {
		s.warnf("%s has taken back your uncommitted edits to %s; `sandbox sync -n %[1]s` sends them again", name, Some(synced.LostEdits))
	}
	if len(synced.Discarded) > 0 {
		s.warnf("you have discarded the applied changes to %s, so %s loses them too; `sandbox undo` makes them pending again", Some(synced.Discarded), name)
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
		s.warnf("kept %s out of %s; a file goes in if git tracks it, or workspace.include in %s names it", Some(hidden), name, config.FileName)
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
