// Package sandbox looks after sandboxes: their directories, their locks, and
// the supervisor process that each has while it runs.
//
// No PID is ever stored. A sandbox runs if its supervisor answers, and has
// stopped once its run lock is free; the kernel keeps both true through any
// kill. docs/architecture.md lists the files.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/stopwatch"
)

// Reporter tells the user what is going on.
type Reporter interface {
	Warnf(format string, args ...any)
	Task(title string, total int64) (advance func(steps int64), finish func())
	Spin(title string) (finish func())
}

// Manager acts on the sandboxes of one home.
type Manager struct {
	Home   string
	Store  store.Store
	Report Reporter
	// Watch, if set, times the steps of a start.
	Watch *stopwatch.Watch
}

// Prefixes of what lies between the sandboxes. No name begins with a dot.
const (
	lockPrefix  = ".lock-"
	newPrefix   = ".new-"
	trashPrefix = ".trash-"
)

func (m *Manager) root() string        { return filepath.Join(m.Home, "sandboxes") }
func (m *Manager) copies() string      { return filepath.Join(m.Home, "copies") }
func (m *Manager) dir(name string) dir { return dir(filepath.Join(m.root(), name)) }

// dir is the directory of one sandbox.
type dir string

func (d dir) file(name string) string { return filepath.Join(string(d), name) }
func (d dir) home() string            { return filepath.Dir(filepath.Dir(string(d))) }
func (d dir) record() string          { return d.file("sandbox.json") }
func (d dir) disk() string            { return d.live().disk() }
func (d dir) live() checkpoint        { return checkpoint(d.file("live")) }
func (d dir) socket() string          { return d.file("control.sock") }
func (d dir) runLock() string         { return d.file("run.lock") }
func (d dir) log() string             { return d.file("log") }

const recordVersion = 1

// record is what is known of a sandbox whether it runs or not.
type record struct {
	Version   int       `json:"version"`
	Name      string    `json:"name"`
	Project   string    `json:"project,omitempty"`
	Created   time.Time `json:"created"`
	Throwaway bool      `json:"throwaway,omitempty"`
	Own       bool      `json:"own,omitempty"` // it is the one that its project means
	Image     string    `json:"image"`         // its description
	MachineID string    `json:"machine_id"`
	// ProjectKey is empty in a record that knows only the path: use projectKey.
	ProjectKey string `json:"project_key,omitempty"`
	// Additions are the project's, and ReadOnly is what `up` was last told.
	Additions images.Additions    `json:"additions,omitzero"`
	ReadOnly  []spec.ReadOnlyDisk `json:"read_only,omitempty"`
	// Flags are what `up` was ever told, and Settings what the last boot used.
	Flags    Settings `json:"flags"`
	Settings Resolved `json:"settings"`
	VMM      string   `json:"vmm,omitempty"` // the driver of the last boot
	// Memory is its vault, if it has one.
	Memory memory.Place `json:"memory,omitzero"`
	// Mounts are its live folders.
	Mounts []spec.Mount `json:"mounts,omitempty"`
	// Tools are those that the last `up` found declared.
	Tools   []spec.Tool   `json:"tools,omitempty"`
	Browser *spec.Browser `json:"browser,omitempty"`
	// SignIn marks the throwaway of `browser login`.
	SignIn bool `json:"sign_in,omitempty"`
}

func (d dir) read() (record, error) {
	r, err := durable.ReadJSON[record](d.record(), recordVersion)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && hint.Of(err) == "" {
		err = hint.With(err, "its files are in %s; `sandbox rm -f %s` deletes them", d.disk(), filepath.Base(string(d)))
	}
	return r.followProject(d.home()), err
}

// copyNamed returns r for a second sandbox, without what only one can have.
func (r record) copyNamed(name string) record {
	r.Name, r.Throwaway, r.Own = name, false, false
	r.Flags.Network.Ports, r.Settings.Network.Ports = nil, nil
	return r
}

// discard deletes the sandbox. The rename makes it vanish all at once.
func (d dir) discard() (store.Removal, error) {
	parent, name := filepath.Split(string(d))
	trash := filepath.Join(parent, trashPrefix+rand.Text())
	if err := os.Rename(string(d), trash); err != nil {
		return store.Removal{}, err
	}
	return store.RemoveTree(name, trash)
}

// nameLock is held by whoever creates, starts, stops or removes a sandbox.
type nameLock struct{ *os.File }

func (m *Manager) lock(ctx context.Context, name string) (nameLock, error) {
	if err := os.MkdirAll(m.root(), 0o700); err != nil {
		return nameLock{}, err
	}
	finish := func() {}
	f, err := flock.Wait(ctx, filepath.Join(m.root(), lockPrefix+name), flock.Exclusive, func() {
		finish = m.Report.Spin("Waiting for another command on " + name)
	})
	finish()
	if err != nil {
		return nameLock{}, err
	}
	if err := m.dir(name).settle(ctx); err != nil {
		nameLock{f}.release()
		return nameLock{}, err
	}
	return nameLock{f}, nil
}

func (l nameLock) release() {
	_ = os.Remove(l.Name())
	_ = l.Close()
}

// Names returns the names of the sandboxes, in order.
func (m *Manager) Names() (names []string) {
	entries, _ := os.ReadDir(m.root())
	for _, entry := range entries {
		if entry.IsDir() && CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// sweep clears away what killed commands left behind. What it cannot clear
// does no harm, and the next sweep tries again.
func (m *Manager) sweep() {
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	entries, _ := os.ReadDir(m.root())
	for _, entry := range entries {
		name, wasLocked := strings.CutPrefix(entry.Name(), lockPrefix)
		if strings.HasPrefix(name, trashPrefix) {
			_ = os.RemoveAll(filepath.Join(m.root(), name))
		}
		if !wasLocked && !strings.HasPrefix(name, throwawayPrefix) {
			continue
		}
		f, err := flock.Try(filepath.Join(m.root(), lockPrefix+name), flock.Exclusive)
		if err != nil {
			continue
		}
		_, _ = os.RemoveAll(string(m.dir(newPrefix+name))), m.dir(name).settle(impatient)
		m.endOrphan(impatient, name)
		nameLock{f}.release()
	}
	m.undoStore().Tidy()
}

// Prune frees the space of all that is unused and can be had again, and of what is kept for Undo.
func (m *Manager) Prune(ctx context.Context) ([]store.Removal, error) {
	m.sweep()
	// This comes first, since a removed sandbox still has its image pinned.
	freed, undoErr := m.undoStore().Clear()
	removals, err := m.Store.Prune(ctx, m.copies(), m.isStale)
	if freed > 0 {
		removals = append(removals, store.Removal{What: "what was kept for undo", Freed: freed})
	}
	return removals, errors.Join(undoErr, err)
}
