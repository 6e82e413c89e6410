package supervisor

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// toolBroker is the feature that serves the guest's `tools` command, browsers included.
type toolBroker struct {
	base
	broker   *tools.Broker
	declared tools.Declared
	browsers browsers
}

func (s *supervisor) newBroker() *tools.Broker {
	return &tools.Broker{
		Sandbox: s.launch.Record.Name, Dir: s.dir.AsyncCalls(), Log: &state.LogWriter{Log: s.dir.ToolLog()},
		Busy: s.activity.add, QuestionsChanged: s.noteAgentChange,
	}
}

func (t *toolBroker) Start(ctx context.Context, live control.Live, services wire.Mux) error {
	s, name := t.s, t.s.launch.Record.Name
	t.broker = s.approvals()
	t.declared.Sandbox, t.declared.Env, t.declared.CheckProject = name, s.host.Env, t.checkProject
	t.browsers.init(s)
	if err := t.Apply(ctx, live); err != nil {
		return err
	}
	// The user may need the sandbox to put a failure right.
	_ = t.TellGuest(ctx, live)
	go t.broker.Serve(s.life, s.machine.Open)

	control.ToolQuestions.Handle(services, func(stream *wire.Stream, _ wire.None) (wire.None, error) {
		encoder := json.NewEncoder(stream.Writer())
		encoder.SetEscapeHTML(false)
		return wire.None{}, encoder.Encode(t.broker.Questions())
	})
	control.AnswerTool.Handle(services, func(_ *wire.Stream, a tools.Answer) (wire.None, error) { return wire.None{}, t.broker.Answer(a) })
	t.watch.Lap("set up the tools")
	return nil
}

func (t *toolBroker) Apply(_ context.Context, live control.Live) error {
	private := live.SecretsNamed(live.Record.ToolSecrets())
	t.declared.Project = t.s.record().Project
	t.broker.SetSecrets(live.GuestSecrets(), private)
	t.broker.Grant(append(t.declared.Grants(live.Record.Tools, private), t.browsers.grants(live.Record.Browser)...)...)
	return nil
}

// TellGuest gives the guest its command if it has a tool, or an agent that may ask
// for a secret. Other guests are spared the time that this takes.
func (t *toolBroker) TellGuest(ctx context.Context, _ control.Live) error {
	if !t.broker.HasGrants() && !t.s.launch.Record.HasHarness() {
		return nil
	}
	_, err := wire.AttachTools.Call(ctx, t.s.machine.Open, wire.None{})
	if err != nil {
		t.s.log.Print("the guest has no `tools` command: ", err)
	}
	return err
}

func (t *toolBroker) Close() []string {
	t.s.approvals().Close()
	return t.browsers.leases.Unsaved()
}

// checkProject keeps tools from working on another project that has taken the place of the guest's.
func (t *toolBroker) checkProject(dir string) error {
	if t.s.dir.Home().ProjectIsReplaced(state.Record{Project: dir, ProjectKey: t.s.launch.Record.ProjectID()}) {
		return errors.New("the project has moved; the user must run `sandbox up` where it is now")
	}
	return nil
}
