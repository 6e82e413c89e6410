package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"strings"

	"github.com/sandbox/sandbox/internal/wire"
)

// Throwaway is a sandbox that lasts no longer than this process.
type Throwaway struct {
	Open       wire.Opener
	dir        dir
	supervisor *supervisorProcess
	manager    *Manager
	leave      Leave
}

// Throwaway creates and starts one.
func (m *Manager) Throwaway(ctx context.Context, project string, opts UpOptions) (*Throwaway, error) {
	m.sweep()
	name := throwawayPrefix + strings.ToLower(rand.Text()[:10])
	lock, err := m.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	supervisor, err := m.create(ctx, record{Name: name, Project: project, Throwaway: true}, opts, lock)
	if err != nil {
		lock.release()
		return nil, err
	}
	t := &Throwaway{m.dir(name).dial, m.dir(name), supervisor, m, opts.Leave}
	err = m.mountForUp(ctx, name, opts)
	if lock.release(); err == nil {
		err = m.awaitBoot(ctx, name, opts)
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Save stops a throwaway that has a memory or browsers, and saves what it has of those.
func (t *Throwaway) Save(ctx context.Context) error {
	r := t.supervisor.record
	if !r.hasMemory() && r.Browser == nil {
		return nil
	}
	reply, err := stopService.Call(ctx, t.dir.dial, stopRequest{})
	if err != nil {
		reply.Unclean = "it was stopped, or its supervisor died"
	}
	if t.manager.warnUnsaved(reply); !r.hasMemory() {
		return nil
	}
	return cmp.Or(t.manager.judgeSave(r, reply), t.manager.pushMemory(ctx, r.Memory, t.leave))
}

// Close returns once the VM, the supervisor and the directory are gone.
func (t *Throwaway) Close() error {
	t.supervisor.end()
	// The supervisor has done this, unless it was killed.
	if _, err := t.dir.discard(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
