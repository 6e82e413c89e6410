package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// shownLogLines is how much of a failed install's output its error has.
const shownLogLines = 40

// installEnv keeps npm from asking the registry for what an install does not need, and has
// uv compile the modules that every throwaway would otherwise.
var installEnv = []string{"UV_COMPILE_BYTECODE=1", "NPM_CONFIG_AUDIT=false", "NPM_CONFIG_FUND=false", "NPM_CONFIG_UPDATE_NOTIFIER=false"}

// installSteps returns the installers of r's toolchains, the commands of its devcontainer, and then the project's own.
func installSteps(r state.Record, file config.File) (steps []devcontainer.Step) {
	for _, step := range r.Toolchains.Needs().Steps {
		steps = append(steps, devcontainer.Step{Title: step.Title, Script: step.Script})
	}
	steps = append(steps, r.Devcontainer.Install...)
	for _, command := range file.Install {
		steps = append(steps, devcontainer.Step{Title: command, Script: command})
	}
	return steps
}

// identifySteps returns a text that changes with any of steps.
func identifySteps(steps []devcontainer.Step) string {
	plain := make([]toolchain.Step, len(steps))
	for i, step := range steps {
		plain[i] = toolchain.Step{Title: step.Title, Script: step.Script} // the script of one for root says so
	}
	return fmt.Sprintf("%q", plain)
}

func digestOf(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// installMark identifies an install in the sandbox as it is now: its commands, its system, and the manifests that it has been sent.
func (s *Sandbox) installMark(r state.Record, file config.File, w *workspace.Workspace) (string, error) {
	drives, err := s.dir.Live().Drives()
	if err != nil {
		return "", err
	}
	inputs, err := w.DigestOfSent(toolchain.InstallInputs(file.InstallPatterns()))
	return digestOf(fmt.Sprintf("%s %q", identifySteps(installSteps(r, file)), r.Toolchains), fmt.Sprint(drives.Resets), inputs), err
}

// staleInstall is an install that a sandbox lacks.
type staleInstall struct {
	record state.Record
	steps  []devcontainer.Step
	mark   string
	work   *workspace.Workspace
}

// findStaleInstall returns nil if the sandbox has nothing to install, or has installed what it was last sent.
func (s *Sandbox) findStaleInstall() (*staleInstall, error) {
	r, err := s.dir.Read()
	if err != nil || r.Project == "" || !s.m.Home.ProjectIsThere(r) {
		return nil, err
	}
	file, err := s.m.settingsFile(r.Project)
	steps := installSteps(r, file)
	if err != nil || len(steps) == 0 {
		return nil, err
	}
	w := s.workspace(r, file)
	mark, err := s.installMark(r, file, w)
	if err != nil || mark == s.dir.Live().Installed() {
		return nil, err
	}
	return &staleInstall{r, steps, mark, w}, nil
}

// installIfStale runs the install in the sandbox itself, if its inputs have changed. No other sandbox gets that result.
func (s *Sandbox) installIfStale(ctx context.Context) error {
	if stale, err := s.findStaleInstall(); stale == nil {
		return err
	}
	lock, err := flock.Wait(ctx, s.dir.InstallLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	stale, err := s.findStaleInstall() // another command may just have run it
	if stale == nil {
		return err
	}
	// An install that is cut short leaves neither the old result nor the new.
	if err := s.dir.Live().MarkInstalled(""); err != nil {
		return err
	}
	if err := s.keepingWork(ctx, stale.work, func() error { return s.runInstall(ctx, stale.record, stale.steps) }); err != nil {
		return err
	}
	return s.dir.Live().MarkInstalled(stale.mark)
}

// warnOfStaleInstall is for commands that are not to wait for an install, or to change dependencies under an agent.
func (s *Sandbox) warnOfStaleInstall() {
	if r, _ := s.dir.Read(); r.Throwaway {
		return // which runs it by itself
	}
	if stale, _ := s.findStaleInstall(); stale != nil {
		s.warnf("%s has not finished `install` for the manifests that it has now; `sandbox up %[1]s` does", s.Name())
	}
}

// runInstall runs steps in the workspace, one after the other, and keeps their output in the project's log.
func (s *Sandbox) runInstall(ctx context.Context, r state.Record, steps []devcontainer.Step) error {
	log, err := s.m.Home.NewInstallLog(r.ProjectID())
	if err != nil {
		return err
	}
	output := &state.LogWriter{Log: log}
	defer output.Close()
	for _, step := range steps {
		title, _, _ := strings.Cut(step.Title, "\n")
		_, _ = fmt.Fprintln(output, "$", title)
		_, finish := s.m.Report.Task(fmt.Sprintf("Installing: %.80s", title), 0)
		p := s.process(commandOf(step))
		p.Command.Env = installEnv
		exit, err := p.Run(ctx, wire.Streams{Stdout: output, Stderr: output})
		if finish(); err != nil {
			return err
		}
		if exit.Status == 0 {
			continue
		}
		detail := append(lastLines(log.Path, shownLogLines), p.Warnings(ctx, exit)...)
		err = errcode.InstallFailed.Wrap(fmt.Errorf("the install failed with status %d: %.200s", exit.Status, title))
		return hint.With(hint.WithDetail(err, strings.Join(detail, "\n")), "the log is %s; --no-install goes without it", log.Path)
	}
	return nil
}

func lastLines(path string, n int) []string {
	text, _ := os.ReadFile(path)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return slices.Clip(lines[max(0, len(lines)-n):])
}

// runAsRoot runs a script of ours in the workspace.
func (s *Sandbox) runAsRoot(ctx context.Context, script string, input io.Reader) error {
	// The project's own PATH need not have the system's programs.
	cmd := wire.Command{Args: []string{"/bin/sh", "-ec", script}, User: "0", Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}}
	exit, err := s.process(cmd).Run(ctx, wire.Streams{Stdin: input, Stdout: io.Discard, Stderr: io.Discard})
	if err == nil && exit.Status != 0 {
		err = hint.With(fmt.Errorf("%q failed with status %d", script, exit.Status), "`install` needs an image with sh, find and xargs")
	}
	return err
}
