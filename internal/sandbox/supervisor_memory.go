package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/wire"
)

// saveTimeout is how long a guest gets to hand over its notes.
const saveTimeout = 3 * time.Minute

var memoryService = wire.Service[wire.None, memorysync.Report]{Name: "memory"}

// memorySaved exists while the vault has every note on the checkpoint's disk.
// No copy of a checkpoint has it, and no crash leaves it behind.
func (c checkpoint) memorySaved() string { return filepath.Join(string(c), "memory.saved") }

// markUnsaved precedes whatever lets the guest run.
func (c checkpoint) markUnsaved() error {
	switch err := os.Remove(c.memorySaved()); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return durable.Sync(string(c))
}

// guestMemory is a supervisor's part in its guest's memory.
type guestMemory struct {
	*memorysync.Syncer
	halt func() // ends the work in the background, and waits for that
}

// attachMemory gives the guest its clone. A failure is only reported: the user
// may need the sandbox to put it right.
func (s *supervisor) attachMemory(ctx context.Context, l launch) *guestMemory {
	home := s.dir.home()
	c := &memorysync.Syncer{Place: Guarded(l.Record.Memory, home, s.log.Printf), Guest: s.machine.Open, Name: l.Record.Name, Log: s.log, NoPush: l.NoPush}
	c.Secrets, c.Locate = s.network.secretValues, s.locateVault
	if l.Record.hasHarness() {
		c.Agent = l.Record.Settings.Agent
	}
	first, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	_ = c.Exchange(first)
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	return &guestMemory{c, func() { stop(); running.Wait() }}
}

// collectMemory keeps the latest commits from sleeping with a suspended guest.
func (s *supervisor) collectMemory(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	_ = s.memory.Exchange(ctx) // if not, they are collected on resuming
	ctx, cancel = context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	_, _ = s.memory.Push(ctx) // if not, status says so
}

// saveMemory ends the guest's processes first, since they may write as they go.
func (s *supervisor) saveMemory() *memorysync.Report {
	s.memory.halt()
	ctx, cancel := context.WithTimeoutCause(context.Background(), saveTimeout, errors.New("the guest did not answer"))
	defer cancel()
	_, err := wire.Shutdown.Call(ctx, s.machine.Open, wire.None{})
	if err == nil {
		_, err = wire.Flush.Call(ctx, s.machine.Open, wire.Thaw)
	}
	if err == nil {
		err = s.memory.Save(ctx)
	}
	report := s.memory.Report()
	if err != nil {
		report.Problem = err.Error()
	} else {
		// Without it, the next command only saves once more.
		_ = os.WriteFile(s.dir.live().memorySaved(), nil, 0o600)
	}
	return &report
}
