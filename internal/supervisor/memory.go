package supervisor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// lastPushTimeout bounds the push before a suspend.
const lastPushTimeout = 10 * time.Second

// memorySync is the feature that keeps the guest's clone, the vault and the remote in step.
type memorySync struct {
	base
	syncer *memorysync.Syncer // nil without a vault
	// halt ends the work in the background, and waits for that.
	halt func()
}

// Start gives the guest its clone. A failure is only reported, since the user may need the sandbox to put it right.
func (m *memorySync) Start(_ context.Context, _ control.Live, services wire.Mux) error {
	s, r := m.s, m.s.launch.Record
	if !r.HasMemory() {
		return nil
	}
	m.syncer = &memorysync.Syncer{
		Place: control.GuardVault(r.Memory, s.host.Env, s.dir.Home(), s.log.Printf), Guest: s.machine.Open, Name: r.Name, Log: s.log,
		NoPush: s.launch.NoPush, Secrets: m.secretValues, Locate: m.locateVault,
	}
	if r.HasHarness() {
		m.syncer.Agent = r.Settings.Agent
	}
	first, cancel := context.WithTimeout(s.life, control.MemoryTimeout)
	defer cancel()
	_ = m.syncer.Exchange(first)
	ctx, stop := context.WithCancel(s.life)
	var running sync.WaitGroup
	running.Go(func() { m.syncer.Run(ctx) })
	m.halt = func() { stop(); running.Wait() }

	control.Memory.Handle(services, func(*wire.Stream, wire.None) (memorysync.Report, error) { return m.syncer.Report(), nil })
	control.SyncMemory.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) { return wire.None{}, m.syncer.Exchange(s.life) })
	m.watch.Lap("give the guest its memory")
	return nil
}

func (m *memorySync) secretValues() map[string]string {
	byName := map[string]string{}
	for _, secret := range m.s.guestSecrets() {
		byName[secret.Name] = secret.Value
	}
	return byName
}

// locateVault follows a project that has moved, and keeps the guest's notes out of
// the vault of another project that has taken its place.
func (m *memorySync) locateVault() (memory.Place, error) {
	if r := m.s.launch.Record; r.Project == "" || !spec.Within(r.Memory.Dir, r.Project) {
		return r.Memory, nil
	}
	r := m.s.record()
	if !m.s.dir.Home().ProjectIsThere(r) {
		return memory.Place{}, fmt.Errorf("the project with the vault is no longer at %s; run any sandbox command where it is now", r.Project)
	}
	return r.Memory, nil
}

// BeforeCheckpoint collects the guest's notes, committed or not.
func (m *memorySync) BeforeCheckpoint(ctx context.Context) {
	if m.syncer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	_ = m.syncer.Settle(ctx) // `status` shows a failure
}

// BeforeSuspend pushes those notes, which would otherwise wait until it resumes.
func (m *memorySync) BeforeSuspend(ctx context.Context) {
	if m.syncer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastPushTimeout)
	defer cancel()
	_, _ = m.syncer.Push(ctx) // `status` shows a failure
}

// BeforeStop saves the guest's notes. It ends the guest's processes first, since they may write as they go.
func (m *memorySync) BeforeStop(req control.StopRequest, reply *control.StopReply) {
	if m.syncer == nil || req.NoSave {
		return
	}
	m.halt()
	ctx, cancel := context.WithTimeoutCause(context.Background(), control.MemoryTimeout, errNoAnswer)
	defer cancel()
	_, err := wire.Shutdown.Call(ctx, m.s.machine.Open, wire.None{})
	if err == nil {
		_, err = wire.Flush.Call(ctx, m.s.machine.Open, wire.Thaw)
	}
	if err == nil {
		err = m.syncer.Save(ctx)
	}
	if reply.Memory = new(m.syncer.Report()); err != nil {
		reply.Memory.Problem = err.Error()
	} else {
		m.s.dir.Live().MarkMemorySaved()
	}
}

// Close waits for the work in the background, which could otherwise leave the vault locked.
func (m *memorySync) Close() []string {
	if m.syncer != nil {
		m.halt()
	}
	return nil
}
