package wire

import (
	"context"
	"time"
)

// The guest's services for its process table. Every command of Exec has an entry there,
// with its exit status and the end of its output, which outlives the command and its caller.
var (
	// Processes lists the table, oldest first.
	Processes = Service[None, []Process]{Name: "processes"}
	// Attach follows a process; see Follow.
	Attach = Service[ProcessID, Exit]{Name: "attach"}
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
	// ExitStatus is nil while it runs.
	ExitStatus *uint8 `json:"exit_status"`
}

// Follow writes what the guest has kept of a process's output to streams.Stdout, and
// then what follows, until the process ends. It passes on signals, and no input.
// The process never waits for a follower, and does not end when one goes away.
func Follow(ctx context.Context, open Opener, id ProcessID, streams Streams) (Exit, error) {
	return Attach.Converse(ctx, open, id, func(s *Stream) (Exit, error) { return exchange(s, streams, false) })
}
