package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// Throwaway is a sandbox that lasts no longer than this process.
type Throwaway struct {
	Open       wire.Opener
	dir        dir
	supervisor *supervisorProcess
	manager    *Manager
	leave      Leave
	started    time.Time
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
	t := &Throwaway{m.dir(name).dial, m.dir(name), supervisor, m, opts.Leave, time.Now()}
	if opts.KeepsWork {
		// There is no work to keep before the first call, which is the command's.
		begin := sync.OnceValue(func() error { return os.WriteFile(t.dir.unfinishedMark(), nil, 0o600) })
		t.Open = func(ctx context.Context) (net.Conn, error) {
			if err := begin(); err != nil {
				return nil, err
			}
			return t.dir.dial(ctx)
		}
	}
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

// Close is End for a throwaway that is never kept.
func (t *Throwaway) Close() error {
	_, err := t.End()
	return err
}

// End returns once the VM and the supervisor are gone, and the directory too
// unless the throwaway is kept. Then it returns the name of that sandbox.
func (t *Throwaway) End() (kept string, err error) {
	isKept := t.dir.isToBeKept() || !exists(string(t.dir))
	if isKept {
		// The lock keeps other commands from taking it for an orphan.
		lock, err := t.manager.lock(context.Background(), t.Name())
		if err != nil {
			t.supervisor.end()
			return "", err
		}
		defer lock.release()
	}
	t.supervisor.end()
	if isKept && t.dir.isToBeKept() {
		return t.manager.keep(context.Background(), t.dir)
	}
	if isKept && t.manager.exists(keptPrefix+t.Name()) {
		return keptPrefix + t.Name(), nil // another command has seen to it
	}
	// The supervisor has done this, unless it was killed.
	if _, err := t.dir.discard(); !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return "", nil
}
