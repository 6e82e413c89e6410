// Package sandbox is all that a front, such as the command line or the MCP server,
// can do to a sandbox, with every rule that guards it. A front only parses its
// input, makes a call here and renders the result.
//
// A Caller says who is asking. Its Manager acts on a whole home, and Manager.Find
// returns the Sandbox for a name.
package sandbox

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spare"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/stopwatch"
)

// Caller is whoever a front acts for.
type Caller struct {
	Env    config.Env
	Report boot.Reporter
	// Trust agrees to what is new in a project's settings file, instead of failing.
	Trust bool
	// NoProject ignores the working directory.
	NoProject bool
	// Watch, if set, times the steps of a start.
	Watch *stopwatch.Watch
}

// Project returns the project of the working directory, or "".
func (c Caller) Project() (string, error) {
	if c.NoProject {
		return "", nil
	}
	return config.FindProject(c.Env.WorkDir)
}

// settingsFile returns the trusted sandbox.toml of project, which may be "".
func (c Caller) settingsFile(project string) (config.File, error) {
	if !c.Trust {
		return c.Env.Load(project)
	}
	file, isNew, err := c.trustProject(project)
	if isNew {
		c.WarnOfUnsupported(file.Unsupported())
	}
	return file, err
}

// trustProject agrees to the settings of project, and shows those that are new.
func (c Caller) trustProject(project string) (_ config.File, isNew bool, _ error) {
	file, changes, err := c.Env.Trust(project)
	for _, change := range changes {
		c.Report.Notef("Trusted: %s", change)
	}
	return file, len(changes) > 0, err
}

// Manager acts on the sandboxes of one home.
type Manager struct {
	Caller
	Home  state.Home
	Cache store.Store
}

// Manager returns the manager of the caller's home.
func (c Caller) Manager() (*Manager, error) {
	home, err := c.Env.Home()
	if err != nil {
		return nil, err
	}
	cache, err := c.Env.Cache()
	return &Manager{c, state.Home(home), store.Store{Dir: cache, Waiting: c.Report.Spin}}, err
}

func (m *Manager) host() boot.Host {
	return boot.Host{Env: m.Env, Home: m.Home, Cache: m.Cache, Report: m.Report, Watch: m.Watch}
}

// Sandbox is one sandbox, which need not exist yet. Its name is always valid.
type Sandbox struct {
	m   *Manager
	dir state.Dir
	// isNamed is whether the caller gave the name, rather than the directory implying it.
	isNamed bool
	// project is where the caller is, which need not be the sandbox's own project.
	project string
	// keepsWork marks a throwaway whose disk may outlive its VM.
	keepsWork bool
	// noPush keeps a supervisor that this process starts from pushing the memory.
	noPush bool
	// original is what a throwaway's disk is to be turned back into, if anything.
	original spare.Original
	// launched is the last supervisor that this process has started for it.
	launched *control.Supervisor
}

// Find returns the sandbox with this name.
func (m *Manager) Find(name string) (*Sandbox, error) {
	dir, err := m.Home.Dir(name)
	if err != nil {
		return nil, err
	}
	project, err := m.Project()
	return &Sandbox{m: m, dir: dir, isNamed: true, project: project}, err
}

// Default returns the sandbox that is meant without a name: SANDBOX_NAME, else the project's default one.
func (m *Manager) Default() (*Sandbox, error) {
	if name := m.Env.Get("SANDBOX_NAME"); name != "" {
		return m.Find(name)
	}
	project, err := m.Project()
	return &Sandbox{m: m, dir: m.Home.DefaultOf(project), project: project}, err
}

// All returns the sandboxes, in the order of their names.
func (m *Manager) All() (all []*Sandbox) {
	for _, dir := range m.Home.All() {
		all = append(all, m.at(dir))
	}
	return all
}

func (m *Manager) at(dir state.Dir) *Sandbox { return &Sandbox{m: m, dir: dir, isNamed: true} }

// Name returns the sandbox's name.
func (s *Sandbox) Name() string { return s.dir.Name() }

// IsNamed reports whether the caller gave the name, rather than the directory implying it.
func (s *Sandbox) IsNamed() bool { return s.isNamed }

// CheckExists fails with ErrNotFound unless there is such a sandbox.
func (s *Sandbox) CheckExists() error { return s.dir.CheckExists() }

// ErrNotFound reports a name that no sandbox has.
var ErrNotFound = state.ErrNotFound

// CheckName says what is wrong with the name of a sandbox, if anything.
func CheckName(name string) error { return state.CheckName(name) }

func (s *Sandbox) client() control.Client {
	timeout, _ := s.m.Env.BootTimeout() // a start reports a mistake in it
	return control.Client{Dir: s.dir, Silence: control.SilenceLimit(timeout)}
}

func (s *Sandbox) dial(ctx context.Context) (net.Conn, error) { return s.client().Dial(ctx) }
func (s *Sandbox) probe(ctx context.Context) control.State    { return s.client().State(ctx) }
func (s *Sandbox) warnf(format string, args ...any)           { s.m.Report.Warnf(format, args...) }

func (s *Sandbox) lock(ctx context.Context) (state.Lock, error) {
	return s.dir.Lock(ctx, s.m.Report.Spin)
}

// lockExisting fails at once for a sandbox that is still being created, since that may turn out to be another project's.
func (s *Sandbox) lockExisting(ctx context.Context) (state.Lock, error) {
	if err := s.CheckExists(); err != nil {
		return state.Lock{}, err
	}
	lock, err := s.lock(ctx)
	if err != nil {
		return lock, err
	}
	if err = s.CheckExists(); err != nil {
		lock.Release()
	}
	return lock, err
}

// withRecord calls do with the name lock and the record of a sandbox that exists.
func (s *Sandbox) withRecord(ctx context.Context, do func(state.Record, state.Lock) error) error {
	lock, err := s.lockExisting(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	r, err := s.dir.Read()
	if err != nil {
		return err
	}
	return do(r, lock)
}

// read returns the record of a sandbox that must exist.
func (s *Sandbox) read() (state.Record, error) {
	if err := s.CheckExists(); err != nil {
		return state.Record{}, err
	}
	return s.dir.Read()
}

// ifRunning calls do if the sandbox runs, and reports whether it does. It takes the
// name lock, and so waits for a sandbox that is starting with older data.
func (s *Sandbox) ifRunning(ctx context.Context, do func() error) (bool, error) {
	lock, err := s.lock(ctx)
	if err != nil {
		return false, err
	}
	defer lock.Release()
	switch s.probe(ctx) {
	case control.Running:
		return true, do()
	case control.Unresponsive:
		return false, s.client().ErrUnresponsive()
	default:
		return false, nil
	}
}

// sweep clears away what killed commands have left.
func (m *Manager) sweep() {
	for _, kept := range m.Home.Sweep() {
		m.Report.Warnf("a `sandbox run --apply` was cut short, so its work is kept in the sandbox %s", kept.Name())
	}
}

// Some names the first few of a list.
func Some(names []string) string {
	const few = 3
	if len(names) > few+1 {
		return fmt.Sprintf("%.300s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return fmt.Sprintf("%.400s", strings.Join(names, ", "))
}

func usagef(format string, args ...any) error { return errcode.Usage.Wrap(fmt.Errorf(format, args...)) }
