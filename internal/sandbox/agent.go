package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// AgentOptions says how to start a sandbox's coding agent.
type AgentOptions struct {
	Up     UpOptions
	Prompt string
	// Terminal is nil for an unattended agent, which needs a Prompt and ends by itself. Env describes the terminal.
	Terminal *wire.Terminal
	Env      []string
	// ReadKey, if set, asks the user for a key that cannot be found.
	ReadKey ValueReader
}

// RunningAgent returns the agent's job, or 0 if that is not running. It resumes a sandbox that was suspended with one.
func (s *Sandbox) RunningAgent(ctx context.Context) (wire.ProcessID, error) {
	if !s.dir.Exists() || s.probe(ctx) == control.Stopped {
		return 0, nil
	}
	open, err := s.connect(ctx)
	if err != nil {
		return 0, err
	}
	report, err := wire.AwaitAgent.Call(ctx, open, wire.AgentReport{ID: -1})
	if err != nil || report.ExitStatus != nil {
		return 0, err
	}
	return report.ID, nil
}

// StartAgent brings the sandbox up with a harness, and starts that as a job.
func (s *Sandbox) StartAgent(ctx context.Context, opts AgentOptions) (wire.ProcessID, error) {
	cmd, err := s.upForAgent(ctx, opts)
	if err != nil {
		return 0, err
	}
	return s.runAgent(ctx, cmd)
}

// upForAgent brings the sandbox up, and returns the command that starts its harness.
func (s *Sandbox) upForAgent(ctx context.Context, opts AgentOptions) (cmd wire.Command, err error) {
	if id, err := s.RunningAgent(ctx); err != nil || id != 0 {
		return cmd, cmp.Or(err, s.adviseOnRunningAgent(errcode.Exists.Wrap(fmt.Errorf("the agent is already running, as job %d", id))))
	}
	name, isChosen, err := s.agentFor(opts.Up)
	if err != nil {
		return cmd, err
	}
	preset, err := harness.Load(s.m.Env, name)
	if err != nil {
		return cmd, err
	}
	if _, err := preset.Arguments(opts.Prompt, opts.Terminal == nil); err != nil {
		return cmd, errcode.Usage.Wrap(err)
	}
	if isChosen {
		opts.Up.Flags.Agent = name
	}
	outcome, err := s.Up(ctx, opts.Up)
	if errors.Is(err, errNoKey) && opts.ReadKey != nil {
		if err = s.m.askForKey(ctx, preset, opts.ReadKey); err == nil {
			outcome, err = s.Up(ctx, opts.Up)
		}
	}
	if err != nil {
		return cmd, err
	}
	r, err := s.read()
	if err != nil {
		return cmd, err
	}
	if outcome != Unchanged && outcome != Resumed {
		s.noteLeftBehind(r, preset)
		if login, _ := s.m.loginOf(r); login != nil {
			s.m.Report.Notef("%s uses your subscription, from %s. The sandbox never sees its tokens.", preset.Name, login.File)
		}
	}
	var servers []string
	for _, tool := range r.Tools {
		if tool.MCP {
			servers = append(servers, tool.Name)
		}
	}
	args, _ := preset.Arguments(opts.Prompt, opts.Terminal == nil, servers...) // checked above
	p, err := s.Command(ctx, wire.Command{Args: args, Terminal: opts.Terminal, Env: opts.Env, Detach: true}, CommandOptions{InWorkDir: true, isSent: true})
	if err != nil {
		return cmd, err
	}
	return p.Command, nil
}

func (s *Sandbox) noteLeftBehind(r state.Record, preset harness.Preset) {
	left := preset.LeftBehind(s.m.Env.Get("HOME"), func(folder string) bool { return isHostsFolder(r, inGuestHome(folder)) })
	if len(left) > 0 {
		s.m.Report.Notef("Of your set-up for %s, this stays outside: %s.", preset.Name, strings.Join(left, "; "))
	}
}

// agentFor names the harness that the settings ask for or, if they ask for none, chooses one.
func (s *Sandbox) agentFor(opts UpOptions) (name string, isChosen bool, err error) {
	if opts.Flags.Agent == spec.NoAgent {
		return "", false, usagef("--agent %s leaves no agent to start", spec.NoAgent)
	}
	r := state.Record{Project: s.project}
	if s.dir.Exists() {
		if r, err = s.dir.Read(); err != nil {
			return "", false, err
		}
	}
	file, err := s.m.fileOf(r)
	if err != nil {
		return "", false, err
	}
	if r.Settings, err = s.m.Env.Resolve(opts.Flags.Over(r.Flags), file); err != nil || r.HasHarness() {
		return r.Settings.Agent, false, err
	}
	return s.m.likelyAgent(), true, nil
}

// likelyAgent returns the built-in preset that the user seems to work with: one that they have installed
// counts for more than one that they have a key for.
func (m *Manager) likelyAgent() (best string) {
	hasKey := func(name string) bool {
		_, err := m.secrets().Get(name)
		return err == nil || m.Env.Get(name) != ""
	}
	bestScore := -1
	for _, name := range harness.ByPreference {
		preset, _ := harness.Load(m.Env, name)
		score := 0
		if _, err := m.Env.LookPath(preset.Command); err == nil {
			score += 2
		}
		if slices.ContainsFunc(preset.Secrets, hasKey) || preset.IsLoggedIn(m.Env) {
			score++
		}
		if score > bestScore {
			best, bestScore = name, score
		}
	}
	return best
}

// askForKey stores the key that the user gives for a harness.
func (m *Manager) askForKey(ctx context.Context, preset harness.Preset, read ValueReader) error {
	hosts := preset.HostNames()
	m.Report.Notef("%s needs a key. It is stored on this machine and sent only to %s; the sandbox never sees it.", preset.Name, strings.Join(hosts, ", "))
	if preset.Login.Secret != "" {
		m.Report.Notef("To use a subscription instead, press Ctrl-C and %s.", preset.HostLogin(m.Env).Advice())
	}
	value, err := read(ctx, strings.Join(preset.Secrets, " or "))
	if err == nil {
		_, err = m.secrets().Set(ctx, secrets.Entry{Name: preset.SecretFor(value), Hosts: hosts, Source: secrets.Stored}, value)
	}
	return err
}

// runAgent starts cmd as the agent's job, and returns once `ls` would show it.
func (s *Sandbox) runAgent(ctx context.Context, cmd wire.Command) (wire.ProcessID, error) {
	r, err := s.read()
	if err != nil {
		return 0, err
	}
	if cmd.AgentOf = r.MachineID; r.Try != nil {
		if err := s.dir.MarkAgentStarted(); err != nil {
			return 0, err
		}
	}
	exit, err := s.process(cmd).Run(ctx, wire.Streams{})
	if err != nil {
		return 0, s.adviseOnRunningAgent(err)
	}
	if exit.ID == 0 {
		return 0, hint.With(fmt.Errorf("the agent did not start: %s", exit.Problem), "try `sandbox exec %s -- %s --version`", s.Name(), cmd.Args[0])
	}
	ctx, cancel := context.WithTimeout(ctx, control.ProbeTimeout)
	defer cancel()
	for {
		if a, err := control.Agent.Call(ctx, s.dial, wire.None{}); err != nil || a.Job == int(exit.ID) && a.State != state.Interrupted {
			return exit.ID, nil //nolint:nilerr // the job runs all the same
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *Sandbox) adviseOnRunningAgent(err error) error {
	if errcode.Of(err) != errcode.Exists {
		return err
	}
	return hint.With(err, "`sandbox agent -n %s` without a prompt attaches to it, and `sandbox kill` ends it", s.Name())
}

// agentStatus returns nil if the sandbox has had no agent, and nothing in it is blocked.
func (s *Sandbox) agentStatus(ctx context.Context, now control.State) *state.Agent {
	var a state.Agent
	err := wire.ErrLost
	if now == control.Running {
		ctx, cancel := context.WithTimeout(ctx, control.ProbeTimeout)
		defer cancel()
		a, err = control.Agent.Call(ctx, s.dial, wire.None{})
	}
	if err != nil {
		// A suspend hides the socket before there is RAM to show for it, and holds the lock meanwhile.
		if a = s.dir.ReadAgent(); now == control.Stopped && a.Job != 0 && !a.IsOver() && !s.dir.HasSupervisor() && !s.dir.Live().HasRAM() {
			a.State = state.Interrupted
		}
	}
	if a.State == "" {
		return nil
	}
	return &a
}

// UnappliedWork asks a running sandbox for its work. It returns nil if that cannot be told.
func (s *Sandbox) UnappliedWork(ctx context.Context) *control.WorkSummary {
	ctx, cancel := context.WithTimeout(ctx, 2*control.ProbeTimeout)
	defer cancel()
	work, err := control.Unapplied.Call(ctx, s.dial, wire.None{})
	if err != nil {
		return nil
	}
	return &work
}
