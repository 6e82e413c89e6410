package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// TrialStep is one step of Manager.Trial.
type TrialStep struct {
	Name string
	// Did says what the step has done, or tried to.
	Did  string
	Took time.Duration
	Err  error
}

// trial is the sandbox of Manager.Trial.
type trial struct {
	*Sandbox
	flags spec.Settings
	// token is what the guest has to remember.
	token string
}

// trialAction is a TrialStep that has yet to be taken.
type trialAction struct {
	name, does string
	do         func(context.Context) error
}

func (a trialAction) take(ctx context.Context) TrialStep {
	started := time.Now()
	err := a.do(ctx)
	return TrialStep{a.name, a.does, time.Since(started), err}
}

// Trial boots, saves, restores and restarts a sandbox of its own, on the driver that the caller's
// sandboxes get. It stops at the first step that fails, and always removes the sandbox.
func (m *Manager) Trial(ctx context.Context) (steps []TrialStep) {
	t, err := m.newTrial()
	if err != nil {
		return []TrialStep{{Name: "trial", Did: "prepare a sandbox", Err: err}}
	}
	for _, action := range t.actions() {
		step := action.take(ctx)
		if r, err := t.dir.Read(); err == nil && step.Name == bootStep {
			step.Did += " on " + r.VMM
		}
		if steps = append(steps, step); step.Err != nil {
			break
		}
	}
	if t.dir.Exists() {
		steps = append(steps, trialAction{"remove", "remove it", t.remove}.take(context.WithoutCancel(ctx)))
	}
	return steps
}

// newTrial names a sandbox that has no project, and none of the user's settings but the driver.
func (m *Manager) newTrial() (trial, error) {
	settings, err := m.Env.Resolve(spec.Settings{}, config.File{})
	if err != nil {
		return trial{}, err
	}
	token := rand.Text()
	dir, err := m.Home.Dir("doctor-" + strings.ToLower(token[:8]))
	if err != nil {
		return trial{}, err
	}
	vars := slices.DeleteFunc(slices.Clone(m.Env.Vars), func(v string) bool {
		return strings.HasPrefix(v, "SANDBOX_CONFIG=") || strings.HasPrefix(v, "SANDBOX_MEMORY=")
	})
	plain := *m
	plain.Env = config.Env{WorkDir: "/", Vars: append(vars, "SANDBOX_CONFIG="+string(dir)+".no-config")}
	return trial{plain.at(dir), spec.Settings{Driver: settings.Driver}, token}, nil
}

const bootStep = "boot"

func (t trial) actions() []trialAction {
	up := func(opts UpOptions, want Outcome) func(context.Context) error {
		return func(ctx context.Context) error { return t.expectUp(ctx, opts, want) }
	}
	run := func(script string) func(context.Context) error {
		return func(ctx context.Context) error { return t.expectToken(ctx, script) }
	}
	return []trialAction{
		{"pull", "get what is missing of the images", t.pull},
		{bootStep, "boot a new sandbox from its kernel", up(UpOptions{Flags: t.flags, Cold: true}, Created)},
		{"run", "run a command in it", run(`echo "$0" | tee /dev/shm/token ~/token`)},
		{"save", "suspend it", t.save},
		{"restore", "resume it", up(UpOptions{}, Resumed)},
		{"kept ram", "read back what was only in its RAM", run("cat /dev/shm/token")},
		{"stop", "stop it", t.down},
		{"template", "start it, saving a template if there is none", up(UpOptions{}, Started)},
		{"stop again", "stop it again", t.down},
		{"start", "start it again", up(UpOptions{}, Started)},
		{"kept disk", "read back what was on its disk", run("cat ~/token")},
	}
}

func (t trial) pull(ctx context.Context) error {
	_, err := t.m.Pull(ctx, t.flags, false)
	return err
}

func (t trial) save(ctx context.Context) error {
	_, err := t.Suspend(ctx)
	return err
}

func (t trial) down(ctx context.Context) error {
	_, err := t.Down(ctx, StopOptions{})
	return err
}

func (t trial) remove(ctx context.Context) error {
	_, err := t.Remove(ctx, RemoveOptions{Force: true})
	return err
}

func (t trial) expectUp(ctx context.Context, opts UpOptions, want Outcome) error {
	got, err := t.Up(ctx, opts)
	if err == nil && got != want {
		return fmt.Errorf("it was %s, not %s", got, want)
	}
	return err
}

// expectToken runs a script, which gets the token as $0 and must print it.
func (t trial) expectToken(ctx context.Context, script string) error {
	timeout, err := t.m.host().Timeout()
	if err != nil {
		return err
	}
	p, err := t.Command(ctx, wire.Command{Args: []string{"sh", "-c", script, t.token}, Timeout: timeout}, CommandOptions{})
	if err != nil {
		return err
	}
	var output strings.Builder
	exit, err := p.Run(ctx, wire.Streams{Stdout: &output, Stderr: &output})
	if err == nil && (exit.Status != 0 || output.String() != t.token+"\n") {
		return fmt.Errorf("a command ended with status %d, and printed %.200q", exit.Status, cmp.Or(exit.Problem, output.String()))
	}
	return err
}
