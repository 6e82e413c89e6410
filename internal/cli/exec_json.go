package cli

import (
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxCaptured is how much of each stream --json holds.
const maxCaptured = 16 << 20

// commandInfo is the JSON of exec and run.
type commandInfo struct {
	ID wire.ProcessID `json:"id"`
	// ExitStatus is nil for a detached command that has started, and for one that was lost.
	ExitStatus *uint8 `json:"exit_status"`
	Stdout     string `json:"stdout"`
	Stderr     string `json:"stderr"`
	// Cut says that a stream was longer than maxCaptured.
	Cut bool `json:"cut"`
	// Kept names the stopped sandbox that has the work of a run.
	Kept string `json:"kept,omitempty"`
}

func describeCommand(cmd wire.Command, exit wire.Exit, hasExit bool, stdout, stderr *capture) commandInfo {
	info := commandInfo{ID: exit.ID}
	if hasExit && (!cmd.Detach || exit.ID == 0) {
		info.ExitStatus = &exit.Status
	}
	info.Stdout, info.Stderr = stdout.text(&info.Cut), stderr.text(&info.Cut)
	return info
}

// capture keeps the beginning of a stream.
type capture struct {
	mu   sync.Mutex // a call that has timed out may still be writing
	data []byte
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.data = append(c.data, p[:min(len(p), maxCaptured+1-len(c.data))]...)
	return len(p), nil
}

// text sets cut if the stream was longer than what it returns.
func (c *capture) text(cut *bool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	*cut = *cut || len(c.data) > maxCaptured
	return string(c.data[:min(len(c.data), maxCaptured)])
}
