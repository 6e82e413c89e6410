package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

func (s *Sandbox) workspace(r state.Record, file config.File) *workspace.Workspace {
	home := s.m.Home
	project := workspace.Project{
		Dir: r.Project, Getenv: s.m.Env.Get, Hide: file.Workspace.Hide, Include: file.Workspace.Include,
		Private: []string{string(home), s.m.Cache.Dir},
	}
	if r.HasMemory() {
		project.Private = append(project.Private, r.Memory.Dir)
	}
	if key := r.ProjectID(); key != "" {
		project.KeptOut = home.KeptOut(key)
	}
	return &workspace.Workspace{
		Project: project, State: s.dir.Live().Workspace(), Lock: s.dir.WorkspaceLock(), Guest: s.dial, Name: r.Name, Volatile: r.Throwaway && !s.keepsWork,
		OverInstall: s.dir.Live().Installed() != "",
		KeepsInodes: r.Settings.Sync == spec.SyncWatch,
		BeginUndo: func(kind undo.Kind, summary string) (*undo.Held, error) {
			return home.Undo().Begin(undoRecord(r, kind, summary))
		},
	}
}

// openWorkspace returns the copy of the project in an existing sandbox, which it brings up if need be.
func (s *Sandbox) openWorkspace(ctx context.Context) (*workspace.Workspace, error) {
	w, err := s.findWorkspace()
	if err == nil {
		w.Guest, err = s.m.at(s.dir).connect(ctx)
	}
	return w, err
}

// findWorkspace is openWorkspace that starts nothing.
func (s *Sandbox) findWorkspace() (*workspace.Workspace, error) {
	r, err := s.read()
	switch {
	case err != nil:
		return nil, err
	case r.Project == "":
		return nil, hint.With(fmt.Errorf("%s was not made in a project", r.Name), "copy files with `sandbox cp`")
	case !s.m.Home.ProjectIsThere(r):
		return nil, hint.With(fmt.Errorf("the project of %s is no longer at %s", r.Name, r.Project), "move it back, or copy files with `sandbox cp`")
	}
	file, err := s.m.settingsFile(r.Project)
	if err != nil {
		return nil, err
	}
	return s.workspace(r, file), nil
}

// openWithoutSettings is openWorkspace for a project whose settings may be broken or untrusted. Those hide nothing, so the
// project must not be sent. A sandbox that does not run is started offline, and putBack leaves it as it was.
func (s *Sandbox) openWithoutSettings(ctx context.Context, r state.Record, lock state.Lock) (_ *workspace.Workspace, putBack func() error, _ error) {
	was := s.probe(ctx)
	if was == control.Unresponsive {
		return nil, nil, errors.New("it does not answer")
	}
	if was != control.Running {
		if err := s.dir.WaitStopped(ctx); err != nil {
			return nil, nil, err
		}
		if err := s.startOffline(ctx, r, lock); err != nil {
			return nil, nil, err
		}
	}
	file, _ := s.m.Env.Load(r.Project)
	return s.workspace(r, file), func() (err error) {
		switch ctx := context.WithoutCancel(ctx); was {
		case control.Stopped:
			_, err = s.stop(ctx, control.StopRequest{})
		case control.Suspended:
			err = s.suspend(ctx, control.Running)
		}
		return err
	}, nil
}

// projectPaths returns the caller's paths as they are named from the top of project.
// From outside the project, that is how they are given.
func (c Caller) projectPaths(project string, paths []string) ([]string, error) {
	from, err := filepath.Rel(project, c.Env.WorkDir)
	if err != nil || !filepath.IsLocal(from) {
		from = "."
	}
	names := make([]string, len(paths))
	for i, p := range paths {
		if names[i] = filepath.Join(from, p); filepath.IsAbs(p) {
			if !spec.Within(filepath.Clean(p), project) { // as from $PWD, which may hold a link
				p = filepath.Join(followLinks(filepath.Dir(p)), filepath.Base(p))
			}
			names[i], _ = filepath.Rel(project, p)
		}
		if p == "" || !filepath.IsLocal(names[i]) {
			return nil, usagef("%q is not inside %s", p, project)
		}
	}
	return names, nil
}

// Diff hands each of the sandbox's changes at or below paths to each, and returns all its work.
func (s *Sandbox) Diff(ctx context.Context, paths []string, each func(workspace.Patch) error) (workspace.Work, error) {
	w, err := s.openWorkspace(ctx)
	if err == nil {
		paths, err = s.m.projectPaths(w.Dir, paths)
	}
	if err != nil {
		return workspace.Work{}, err
	}
	return w.Diff(ctx, paths, each)
}

// Apply brings the sandbox's changes at or below paths into the project. It fails unless
// all of them are in place, and its result then says what has been done. That is nil if nothing was tried.
func (s *Sandbox) Apply(ctx context.Context, paths []string) (*workspace.Applied, error) {
	w, err := s.openWorkspace(ctx)
	if err == nil {
		paths, err = s.m.projectPaths(w.Dir, paths)
	}
	if err != nil {
		return nil, err
	}
	done, err := w.Apply(ctx, paths)
	if errors.Is(err, workspace.ErrNoPath) {
		return nil, err
	}
	if incomplete := checkBranches(done.Branches); incomplete != nil {
		s.warnf("%v", incomplete)
	}
	return &done, cmp.Or(err, checkApplied(done))
}

// Fetch brings the sandbox's work into the project's repository as a branch. It fails if the branch lacks any.
func (s *Sandbox) Fetch(ctx context.Context) (workspace.Fetched, error) {
	w, err := s.openWorkspace(ctx)
	if err != nil {
		return workspace.Fetched{}, err
	}
	done, err := w.Fetch(ctx)
	return done, errors.Join(err, hint.With(checkBranches(done.Branches), "take it with `sandbox apply -n %s PATH`", s.Name()))
}

func pathsWith(done workspace.Applied, result workspace.Kind) (paths []string) {
	for _, f := range done.Files {
		if f.Result == result {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// checkApplied fails unless all that was asked for is in place.
func checkApplied(done workspace.Applied) error {
	if busy := pathsWith(done, workspace.Busy); len(busy) > 0 {
		err := fmt.Errorf("a process is still writing to %s, or git in the sandbox has left a conflict there", Some(busy))
		return hint.With(errcode.Conflict.Wrap(err), "apply again once that is over")
	}
	if conflicts := pathsWith(done, workspace.Conflict); len(conflicts) > 0 {
		err := errcode.Conflict.New("both sides changed " + Some(conflicts))
		return hint.With(err, "yours is untouched; where there is a .conflict- copy, take what you want from it, then delete it")
	}
	return nil
}

// checkBranches says which changes the branches lack.
func checkBranches(branches []workspace.Branch) (incomplete error) {
	for _, b := range branches {
		if len(b.TooLarge) > 0 {
			incomplete = errors.Join(incomplete, fmt.Errorf("the branch lacks %s, which is uncommitted and over 64 MiB", Some(b.TooLarge)))
		}
		if len(b.Unencrypted) > 0 {
			incomplete = errors.Join(incomplete, fmt.Errorf("the branch lacks the change to %s, which your git must encrypt", Some(b.Unencrypted)))
		}
	}
	return errcode.UnappliedWork.Wrap(incomplete)
}

// DescribeWork completes "it has ...".
func DescribeWork(work workspace.Work) string {
	var parts, paths []string
	for _, c := range work.Changes {
		paths = append(paths, c.Path)
	}
	if paths = append(paths, work.Refused...); len(paths) > 0 {
		parts = append(parts, "changes to "+Some(paths))
	}
	if len(work.Tips) > 0 {
		parts = append(parts, "new commits")
	}
	if len(work.WorkTrees) > 0 {
		parts = append(parts, "changes in the work tree "+Some(work.WorkTrees))
	}
	if work.Stashed {
		parts = append(parts, "a stash")
	}
	return strings.Join(parts, ", and ")
}

// rescueHint says how to get at the work that apply leaves behind.
func rescueHint(name string) string {
	return fmt.Sprintf("take files with `sandbox cp`, and a stash with `sandbox exec -n %s -- git stash pop` and `sandbox apply`", name)
}
