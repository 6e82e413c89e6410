package cli

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// enterProject brings the sandbox's copy of its project up to date, and has the
// command start in its counterpart of this directory. There may be no project.
func (a *app) enterProject(ctx context.Context, m *sandbox.Manager, name string, up sandbox.UpOptions, command *wire.Command) (*workspace.Workspace, error) {
	ctx, cancel := withPatience(ctx, *command)
	defer cancel()
	w, err := m.Sync(ctx, name, up)
	if isShell := len(command.Args) == 0; err != nil && w != nil && isShell && ctx.Err() == nil {
		// A shell is how the user frees a full disk.
		a.ui.Warnf("%s is out of date: %v", wire.Workspace, err)
	} else if err != nil || w == nil {
		return nil, err
	}
	here, inside := w.Counterpart(currentDir())
	switch dir := string(command.Dir); {
	case !inside || path.IsAbs(dir) || strings.HasPrefix(dir, "~"):
	case dir == "":
		// An empty or ignored folder was not sent.
		command.Dir, command.MakeDir = wire.String(here), here != wire.Workspace
	default:
		command.Dir = wire.String(path.Join(here, dir))
	}
	return w, nil
}

// withPatience keeps a guest that hangs before or after the command from outlasting --timeout for good.
func withPatience(ctx context.Context, command wire.Command) (context.Context, context.CancelFunc) {
	if command.Timeout == 0 {
		return ctx, func() {}
	}
	limit := max(command.Timeout, 10*time.Minute)
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the files were not copied within %v", limit))
}

// currentDir has no links in it, like a project's path.
func currentDir() string {
	dir, _ := os.Getwd()
	dir, _ = filepath.EvalSymlinks(dir)
	return dir
}

// inProject returns paths of the command line as they are named from the top of
// the project. From outside it, that is how they are given.
func inProject(project string, paths []string) ([]string, error) {
	from, err := filepath.Rel(project, currentDir())
	if err != nil || !filepath.IsLocal(from) {
		from = "."
	}
	names := make([]string, len(paths))
	for i, p := range paths {
		if names[i] = filepath.Join(from, p); filepath.IsAbs(p) {
			names[i], _ = filepath.Rel(project, p)
		}
		if p == "" || !filepath.IsLocal(names[i]) {
			return nil, usagef("%q is not inside %s", p, project)
		}
	}
	return names, nil
}

// describeWork completes "it has ...".
func describeWork(work workspace.Work) string {
	var parts, paths []string
	for _, c := range work.Changes {
		paths = append(paths, c.Path)
	}
	if paths = append(paths, work.Refused...); len(paths) > 0 {
		parts = append(parts, "changes to "+sandbox.Some(paths))
	}
	if len(work.Tips) > 0 {
		parts = append(parts, "new commits")
	}
	if len(work.WorkTrees) > 0 {
		parts = append(parts, "changes in the work tree "+sandbox.Some(work.WorkTrees))
	}
	if work.Stashed {
		parts = append(parts, "a stash")
	}
	return strings.Join(parts, ", and ")
}

// rescue says how to get at the work that apply leaves behind.
func rescue(name string) string {
	return fmt.Sprintf("take files with `sandbox cp`, and a stash with `sandbox exec -n %s -- git stash pop` and `sandbox apply`", name)
}

// workspaceRows are the part of `status` that is about the project's copy.
func workspaceRows(s sandbox.Status) (rows [][]ui.Cell) {
	w := s.Workspace
	if w == nil {
		return nil
	}
	add := func(label string, cell ui.Cell) { rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, cell}) }
	add("workspace", ui.Cell{Text: ui.Count(w.Files, "file")})
	if s.Settings.Sync != "" {
		add("sync", ui.Cell{Text: s.Settings.Sync + " (" + s.Settings.Sources.Sync + ")"})
	}
	const most = 10
	for _, h := range w.Hidden[:min(len(w.Hidden), most)] {
		add("hidden", ui.Cell{Text: fmt.Sprintf("%s (%s)", h.Path, h.Reason)})
	}
	if more := len(w.Hidden) - most; more > 0 {
		add("hidden", ui.Cell{Text: fmt.Sprintf("%d more, which --json lists; see [workspace] in %s", more, config.FileName)})
	}
	if len(w.Held) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.Held) + " (changed on both sides)", Tone: ui.Caution})
	}
	if len(w.Open) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.Open) + " (open for writing in the sandbox)", Tone: ui.Caution})
	}
	if len(w.Lacking) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.Lacking) + " (taken back in the sandbox)", Tone: ui.Caution})
	}
	for _, a := range w.Apart {
		add("not sent", ui.Cell{Text: fmt.Sprintf("all of %s (it %s; see `sandbox sync`)", path.Join(wire.Workspace, a.Repo), a.Why), Tone: ui.Caution})
	}
	return rows
}
