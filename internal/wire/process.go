package wire

import (
	"context"
	"syscall"
	"time"
)

// The guest's services for its process table. Every command of Exec has an entry there,
// with its exit status and the end of its output, which outlives the command and its caller.
var (
	// Processes lists the table, oldest first.
	Processes = Service[None, []Process]{Name: "processes"}
	// Attach follows a process; see Follow.
	Attach = Service[AttachRequest, Exit]{Name: "attach"}
	// Kill sends a signal to a process, unless that has ended. After SIGKILL it waits for the end.
	Kill = Service[KillRequest, None]{Name: "kill"}
)

// ProcessID names a process in a guest's table. Unlike a PID, it is not used again until the next boot.
type ProcessID int

// Process is an entry of the table. Scripts depend on its JSON.
type Process struct {
	ID ProcessID `json:"id"`
	// Command is the beginning of its command line.
	Command  string    `json:"command"`
	Started  time.Time `json:"started"`
	Detached bool      `json:"detached"`
	Terminal bool      `json:"terminal"`
	// ExitStatus is nil while it runs, and Ended is zero.
	ExitStatus *uint8    `json:"exit_status"`
	Ended      time.Time `json:"ended,omitzero"`
}

// KillRequest names a process and a signal for its group. SIGKILL ends its whole tree.
type KillRequest struct {
	ID     ProcessID      `json:"id"`
	Signal syscall.Signal `json:"signal"`
}

// AttachRequest says what a follower wants of a process.
type AttachRequest struct {
	ID   ProcessID  `json:"id"`
	Want AttachMode `json:"want"`
	// Size is that of the follower's terminal, for WantScreen.
	Size WindowSize `json:"size,omitzero"`
}

// AttachMode is what a follower gets.
type AttachMode string

// The modes of Attach. All but WantKept last until the process ends.
const (
	WantExit   AttachMode = "exit"   // no output
	WantKept   AttachMode = "kept"   // the output that the guest has kept, and no exit status
	WantOutput AttachMode = "output" // that, and what follows
	// WantScreen is the terminal of a detached process: what it shows, what follows, and its keyboard.
	WantScreen AttachMode = "screen"
)

// Follow writes a process's output to streams.Stdout, and passes on signals. The process never
// waits for a follower, and does not end when one goes away.
func Follow(ctx context.Context, open Opener, req AttachRequest, streams Streams) (Exit, error) {
	return Attach.Converse(ctx, open, req, func(s *Stream) (Exit, error) { return exchange(s, streams, req.Want == WantScreen) })
}

// ListProcesses calls Processes, and passes the times through GuestTime.
func ListProcesses(ctx context.Context, open Opener) ([]Process, error) {
	all, err := Processes.Call(ctx, open, None{})
	for i, p := range all {
		all[i].Started, all[i].Ended = GuestTime(p.Started), GuestTime(p.Ended)
	}
	return all, err
}

// GuestTime returns t in UTC, or zero if JSON could not hold it. JSON reads some times that it refuses to write.
func GuestTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
