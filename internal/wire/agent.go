package wire

import "time"

// AwaitAgent returns a report on the latest command with Command.AgentOf, once that differs from the one given.
var AwaitAgent = Service[AgentReport, AgentReport]{Name: "agent"}

// AgentReport says what a coding agent's job is doing. Its ID is 0 if there has been none since the boot.
type AgentReport struct {
	ID      ProcessID `json:"id"`
	AgentOf string    `json:"agent_of"`
	Started time.Time `json:"started"`
	// ExitStatus is nil while it runs, and Ended is zero.
	ExitStatus *uint8    `json:"exit_status"`
	Ended      time.Time `json:"ended"`
	// IsQuiet says that it has a terminal, on which it has stopped drawing.
	IsQuiet bool `json:"quiet"`
	// Text is its window's title or, without a terminal, the last line that it has printed.
	Text string `json:"text"`
}

// IsSameState reports whether two reports differ at most in their text.
func (r AgentReport) IsSameState(other AgentReport) bool {
	return r.ID == other.ID && r.IsQuiet == other.IsQuiet && (r.ExitStatus == nil) == (other.ExitStatus == nil)
}
