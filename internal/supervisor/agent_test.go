package supervisor

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestAGuestGetsOneFetchForEachAgentThatTheUserStarts(t *testing.T) {
	s := &supervisor{dir: state.Dir(t.TempDir())}
	s.launch.Record = state.Record{MachineID: "ours", Try: &state.Try{}}
	w := &agentWatch{base: base{s: s}}
	hears := func(id wire.ProcessID, of string, status *uint8) state.AgentState {
		w.agent = w.withReport(w.agent, wire.AgentReport{ID: id, AgentOf: of, ExitStatus: status})
		w.hasHeard = true
		return w.agent.State
	}
	ended := new(uint8)
	expect.OK(t, s.dir.MarkAgentStarted())
	expect.Equal(t, hears(1, "the source of the fork", ended), "")
	expect.Equal(t, hears(2, "ours", nil), state.Working)
	expect.Equal(t, hears(2, "ours", ended), state.Checking)
	w.agent.State = state.Done
	expect.Equal(t, hears(2, "ours", nil), state.Done)
	expect.Equal(t, hears(2, "ours", ended), state.Done)

	// A restored snapshot has the job running again, under a new supervisor.
	w.hasHeard = false
	expect.Equal(t, hears(2, "ours", nil), state.Working)
	expect.Equal(t, hears(2, "ours", ended), state.Checking)

	expect.Equal(t, hears(3, "ours", ended), state.Done)
}
