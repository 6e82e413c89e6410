package state

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
)

const agentVersion = 1

// AgentState is what a sandbox's agent is doing. Scripts depend on the values.
type AgentState string

// The states of an agent.
const (
	Working       AgentState = "working"
	AwaitingInput AgentState = "waiting" // for input on its terminal
	Blocked       AgentState = "blocked" // on a question that the user has not answered
	// Checking is a try whose agent has ended, while its work is fetched and checked.
	Checking AgentState = "checking"
	Done     AgentState = "done"
	// Interrupted is an agent whose sandbox stopped before it was done.
	Interrupted AgentState = "interrupted"
)

// Agent is what is known of a sandbox's latest agent. Scripts depend on its JSON.
type Agent struct {
	State AgentState `json:"state"`
	// Job is 0 if there is no agent, but some other command is blocked.
	Job        int       `json:"job,omitempty"`
	Started    time.Time `json:"started,omitzero"`
	Ended      time.Time `json:"ended,omitzero"`
	ExitStatus *uint8    `json:"exit_status"`
	// Text is the guest's: the title of the agent's window, or its last line.
	Text string `json:"text,omitempty"`
	// Questions are those that wait for the user. Denied are the hosts that were refused since the job started, and still would be.
	Questions []string `json:"questions,omitempty"`
	Denied    []string `json:"denied,omitempty"`
	// Try is set for the agent of a try.
	Try *TryResult `json:"try,omitempty"`
}

// Try marks a sandbox of `agent --tries`, whose supervisor fetches and checks the work of each agent that ends.
type Try struct {
	// Check is a line of shell, or "". It runs in the guest's Dir.
	Check string `json:"check,omitempty"`
	Dir   string `json:"dir,omitempty"`
}

// TryResult is what has become of a try's work so far. Scripts depend on its JSON.
type TryResult struct {
	IsFetched bool `json:"fetched"`
	// Branch is "" if there was no work. Repo is "." or the folder of the submodule that has it.
	Repo       string `json:"repo,omitempty"`
	Branch     string `json:"branch"`
	Insertions int    `json:"insertions"`
	Deletions  int    `json:"deletions"`
	// Instead is the usual name of the branch, if that has other work.
	Instead string `json:"instead_of,omitempty"`
	// IsAside says that the guest has Branch's work only on a branch that is not checked out, which no check sees.
	IsAside bool `json:"aside,omitempty"`
	// CheckStatus is nil without a check, and until CheckJob has ended.
	CheckJob    int    `json:"check_job,omitempty"`
	CheckStatus *uint8 `json:"check_status"`
	// Problem says why the branch lacks work, or the check did not run.
	Problem string `json:"problem,omitempty"`
}

// IsOver reports whether nothing more will come of the agent.
func (a Agent) IsOver() bool { return a.State == Done || a.State == Interrupted }

// HasSucceeded reports whether the agent has ended well, and so has all that followed.
func (a Agent) HasSucceeded() bool {
	isZero := func(status *uint8) bool { return status == nil || *status == 0 }
	return a.State == Done && isZero(a.ExitStatus) && (a.Try == nil || a.Try.Problem == "" && isZero(a.Try.CheckStatus))
}

// String says in a few words what the agent is doing. It may hold a guest's text.
func (a Agent) String() string {
	text := string(a.State)
	switch {
	case a.State == AwaitingInput:
		text = "waiting for input"
	case a.State == Blocked && len(a.Questions) > 0:
		text = "blocked on " + firstOf(a.Questions)
	case a.State == Done && a.ExitStatus != nil && *a.ExitStatus != 0:
		text = fmt.Sprint("done, exit status ", *a.ExitStatus)
	}
	notes := []string{text}
	if a.Try != nil && a.Try.CheckStatus != nil {
		notes = append(notes, map[bool]string{true: "check passed", false: "check failed"}[*a.Try.CheckStatus == 0])
	}
	if len(a.Denied) > 0 && a.State != Blocked && !a.IsOver() {
		notes = append(notes, "denied "+firstOf(a.Denied))
	}
	return strings.Join(notes, ", ")
}

func firstOf(items []string) string {
	if len(items) > 1 {
		return fmt.Sprintf("%.60s and %d more", items[0], len(items)-1)
	}
	return fmt.Sprintf("%.60s", items[0])
}

type storedAgent struct {
	Version int `json:"version"`
	Agent
}

// ReadAgent returns what the last supervisor knew. Its State is "" if there was no agent, or the file cannot be read.
func (d Dir) ReadAgent() Agent {
	stored, err := durable.ReadJSON[storedAgent](d.agentFile(), agentVersion)
	if err != nil {
		return Agent{}
	}
	return stored.Agent
}

// WriteAgent is for the supervisor.
func (d Dir) WriteAgent(a Agent) error {
	return durable.WriteJSON(d.agentFile(), storedAgent{agentVersion, a})
}

// MarkAgentStarted says that the user is starting an agent, so that the supervisor can tell its job from one that a guest makes up.
func (d Dir) MarkAgentStarted() error { return os.WriteFile(d.agentMark(), nil, 0o600) }

// TakeAgentMark removes that mark, and reports whether it was set.
func (d Dir) TakeAgentMark() bool { return os.Remove(d.agentMark()) == nil }
