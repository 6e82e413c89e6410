package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// startedMark is in a guest's RAM, so it outlives a suspend and a fork, as the processes do, but not a boot.
	startedMark = "/run/sandbox-devcontainer.started"
	// startTimeout is how long a command of the start is waited for. Many are servers, which never end.
	startTimeout = 30 * time.Second
)

// withDevcontainer returns file with the variables of its devcontainer, and r with the commands. Both depend on the image.
func (m *Manager) withDevcontainer(r state.Record, file config.File, opts UpOptions) (_ state.Record, _ config.File, err error) {
	if r.Devcontainer = (devcontainer.Lifecycle{}); file.Container == nil {
		return r, file, nil
	}
	if file.Inherited.Image, err = resolveImage(file.Inherited.Image, file.Resolve); err != nil {
		return r, file, fmt.Errorf("%s: %w", file.Container.Path, err)
	}
	var image devcontainer.Image
	if dir, err := m.Home.Dir(r.Name); opts.imageDir == "" && err == nil && r.Image != "" {
		image = images.Devcontainer(dir.Image())
	} else if opts.imageDir != "" {
		image = images.Devcontainer(opts.imageDir)
	}
	for _, v := range file.Container.Variables(image) {
		file.Inherited.Env = append(file.Inherited.Env, spec.Choice[spec.Variable]{Value: v})
	}
	r.Devcontainer = file.Container.Lifecycle(image)
	return r, file, m.checkEnvFiles(r, file)
}

// resolveForImage is resolve that first gets the image, if r is about to take a new one and its settings depend on that.
func (s *Sandbox) resolveForImage(ctx context.Context, r state.Record, opts UpOptions) (state.Record, error) {
	if opts.swap != nil && opts.swap.BackTo != nil {
		opts.imageDir = s.dir.Pin(opts.swap.BackTo.ImagePin)
	}
	want, err := s.m.resolveAndWarn(ctx, r, opts)
	takesImage := r.Image == "" || opts.swap != nil && opts.swap.BackTo == nil
	if err != nil || !takesImage || want.Origin.Built == "" && len(want.Devcontainer.Prepare) == 0 {
		return want, err
	}
	file, err := s.m.fileOf(want)
	if err != nil {
		return want, err
	}
	var base store.Artifact
	if opts.installer != nil && want.Origin.Built != "" {
		base, err = s.m.Cache.Current(want.Origin.Built) // the sandbox that it installs for has just seen to that
	} else {
		base, err = s.m.ensureBase(ctx, want, file, false)
	}
	if err != nil || file.Container == nil {
		return want, err
	}
	if !r.Throwaway {
		s.m.WarnOfUnsupported(images.Devcontainer(base.Dir).Unsupported())
	}
	opts.imageDir = base.Dir
	want, _, err = s.m.resolve(ctx, r, opts)
	return want, err
}

// WarnOfUnsupported names what of a devcontainer has no effect.
func (c Caller) WarnOfUnsupported(all []string) {
	for _, what := range all {
		c.Report.Warnf("%s: passed over %s", devcontainer.FileName, what)
	}
}

// startIfDue runs what a devcontainer runs at a start, if no command has seen to that. A failure does not keep the caller out.
func (s *Sandbox) startIfDue(ctx context.Context) {
	if _, err := os.Stat(s.dir.StartMark()); err != nil {
		return
	}
	if err := s.startDevcontainer(ctx, false); err != nil && ctx.Err() == nil {
		s.warnf("%v", err)
		for line := range strings.Lines(hint.Detail(err)) {
			s.m.Report.Notef("  %s", strings.TrimSpace(line))
		}
	}
}

// startDevcontainer runs each command once for each boot. With isForUp it also brings the services in line with their files.
func (s *Sandbox) startDevcontainer(ctx context.Context, isForUp bool) error {
	r, err := s.dir.Read()
	if err != nil || len(r.Devcontainer.Prepare) == 0 {
		return err
	}
	lock, err := flock.Wait(ctx, s.dir.InstallLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer s.m.Watch.Lap("start the devcontainer")
	if err = s.runStart(ctx, r.Devcontainer, isForUp); ctx.Err() == nil {
		_ = os.Remove(s.dir.StartMark())
	}
	return err
}

func (s *Sandbox) runStart(ctx context.Context, l devcontainer.Lifecycle, isForUp bool) error {
	check := s.process(commandOf(devcontainer.Step{Script: "[ -e " + startedMark + " ]"}))
	exit, err := check.Run(ctx, wire.Streams{Stdout: io.Discard, Stderr: io.Discard})
	hasStarted := exit.Status == 0
	if err != nil || hasStarted && !isForUp {
		return err
	}
	for i, step := range l.Prepare {
		finish := func() {}
		if i > 0 { // the first takes no time
			_, finish = s.m.Report.Task("Starting "+step.Title, 0)
		}
		err := s.awaitStep(ctx, step, s.process(commandOf(step)))
		if finish(); err != nil {
			return err
		}
	}
	if hasStarted {
		return nil
	}
	if err := s.runAsRoot(ctx, ": >"+startedMark, nil); err != nil {
		return err
	}
	for _, step := range l.Start {
		if err := s.runStartStep(ctx, step); err != nil {
			return err
		}
	}
	for _, step := range l.Attach {
		if _, err := s.detach(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func commandOf(step devcontainer.Step) wire.Command {
	cmd := wire.Command{Args: []string{"/bin/sh", "-ec", step.Script}}
	if step.AsRoot {
		cmd.User = "0"
	}
	return cmd
}

func (s *Sandbox) detach(ctx context.Context, step devcontainer.Step) (*Process, error) {
	title, _, _ := strings.Cut(step.Title, "\n")
	step.Script = "# " + title + "\n" + step.Script // which is what `ps` then shows
	cmd := commandOf(step)
	cmd.Detach = true
	exit, err := s.process(cmd).Run(ctx, wire.Streams{})
	if err == nil && exit.Status != 0 {
		err = fmt.Errorf("%.200s: %.200s", step.Title, exit.Problem)
	}
	follower := s.process(wire.Command{})
	follower.follow = wire.AttachRequest{ID: exit.ID, Want: wire.WantOutput}
	return follower, err
}

func (s *Sandbox) runStartStep(ctx context.Context, step devcontainer.Step) error {
	title, _, _ := strings.Cut(step.Title, "\n")
	_, finish := s.m.Report.Task(fmt.Sprintf("Running %.80s", title), 0)
	defer finish()
	p, err := s.detach(ctx, step)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err = s.awaitStep(limited, step, p); ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		s.m.Report.Notef("That has not ended within %v, and goes on as job %d.", startTimeout, p.follow.ID)
		return nil
	}
	return err
}

// awaitStep returns an error with the end of the output if p fails.
func (s *Sandbox) awaitStep(ctx context.Context, step devcontainer.Step, p *Process) error {
	output := &tailWriter{}
	exit, err := p.Run(ctx, wire.Streams{Stdout: output, Stderr: output})
	if err != nil || exit.Status == 0 {
		return err
	}
	detail := append([]string{strings.TrimSpace(string(output.text) + exit.Problem)}, p.Warnings(ctx, exit)...)
	err = fmt.Errorf("%s: %.200s failed with status %d", devcontainer.FileName, step.Title, exit.Status)
	return hint.With(hint.WithDetail(err, strings.Join(detail, "\n")), "%s runs all the same; put that right, then run `sandbox up %[1]s --restart`", s.Name())
}

// tailWriter keeps the end of what it is given.
type tailWriter struct{ text []byte }

func (w *tailWriter) Write(p []byte) (int, error) {
	const kept = 4 << 10
	w.text = append(w.text, p...)
	w.text = w.text[max(0, len(w.text)-kept):]
	return len(p), nil
}
