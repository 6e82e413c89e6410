package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/wire"
)

// exchangeService brings a guest's clone and its vault together now.
var exchangeService = wire.Service[wire.None, wire.None]{Name: "memory-exchange"}

// MemoryUsers is the sandboxes that have a clone of one vault.
type MemoryUsers struct {
	// Reached have just exchanged commits with it.
	Reached []string
	// Stopped do so when they next start. They include the suspended.
	Stopped []string
	// Snapshots, as NAME:TAG, do so when they are restored.
	Snapshots []string
}

// ExchangeMemory has every running sandbox of the vault in dir exchange commits
// with it, and waits for that. An error names those that failed.
func (m *Manager) ExchangeMemory(ctx context.Context, dir string) (users MemoryUsers, err error) {
	for _, name := range m.Names() {
		if r, _ := m.dir(name).read(); r.Memory.Dir != dir {
			continue
		}
		switch running, failure := m.exchangeMemory(ctx, name); {
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		case running:
			users.Reached = append(users.Reached, name)
		default:
			users.Stopped = append(users.Stopped, name)
		}
		snapshots, _ := m.Snapshots(name) // they are only named
		for _, snapshot := range snapshots {
			users.Snapshots = append(users.Snapshots, name+":"+snapshot.Tag)
		}
	}
	return users, err
}

func (m *Manager) exchangeMemory(ctx context.Context, name string) (running bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, saveTimeout, errUnresponsive(name))
	defer cancel()
	// One that is starting may have had its exchange, and holds the lock until it answers.
	lock, err := m.lock(ctx, name)
	if err != nil {
		return false, err
	}
	defer lock.release()
	switch state, _ := m.dir(name).probe(ctx); state {
	case Running:
		_, err = exchangeService.Call(ctx, m.dir(name).dial, wire.None{})
		return true, err
	case Unresponsive:
		return false, errUnresponsive(name)
	default:
		return false, nil
	}
}
