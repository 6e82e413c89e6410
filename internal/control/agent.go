package control

import (
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// The services for looking at an agent. Neither keeps a sandbox from being idle.
var (
	// Agent says what the agent is doing. The State is "" if there is none, and nothing is blocked.
	Agent = wire.Service[wire.None, state.Agent]{Name: "agent state"}
	// Unapplied asks the guest for its work.
	Unapplied = wire.Service[wire.None, WorkSummary]{Name: "unapplied"}
)

// WorkSummary counts the work that would be lost with a sandbox. Scripts depend on its JSON.
type WorkSummary struct {
	Files   int  `json:"files"`
	Commits bool `json:"commits"`
	// Other is a stash, or changes in a linked work tree.
	Other bool `json:"other"`
}
