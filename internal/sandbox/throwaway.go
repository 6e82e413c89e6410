package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
)

// lookTimeout bounds the search for work in a throwaway that was interrupted. After that it is kept.
const lookTimeout = 10 * time.Second

// RunOptions describes a throwaway, and what to bring back from it.
type RunOptions struct {
	Up UpOptions
	// From, as NAME or NAME:SNAPSHOT, makes it a copy of that sandbox.
	From string
	// Apply brings the changes into the project if the command succeeds. Work that
	// cannot be applied, or is interrupted, stays as a stopped sandbox.
	Apply bool
	// Out are paths to copy back whatever the command's status, from the caller's working directory.
	Out []string
	// NoPush leaves the vault's commits for a later push.
	NoPush bool
}

// Throwaway is a sandbox that lasts no longer than this process. The caller must Close it.
type Throwaway struct {
	sandbox *Sandbox
	opts    RunOptions
	record  state.Record
	started time.Time
	// isInterrupted is set if the command was cut short, and isFrozen if the sandbox has frozen.
	isInterrupted, isFrozen bool
}

// Throwaway creates and starts one, in the caller's project.
func (m *Manager) Throwaway(ctx context.Context, opts RunOptions) (*Throwaway, error) {
	project, err := m.Project()
	if err != nil {
		return nil, err
	}
	source, tag, err := m.findSource(opts.From)
	if source != nil {
		var r state.Record
		r, err = source.read()
		project = r.Project
	}
	if err != nil {
		return nil, err
	}
	// These mistakes are found before the command has run for nothing.
	if opts.Apply && project == "" {
		return nil, hint.With(usagef("--apply needs a project"), "run `sandbox init` here, or name what you want with --out")
	}
	if opts.Out, err = m.projectPaths(cmp.Or(project, m.Env.WorkDir), opts.Out); err != nil {
		return nil, err
	}
	if slices.Contains(opts.Out, ".") {
		return nil, hint.With(usagef("--out cannot be the whole project"), "use --apply, which keeps your own changes")
	}
	if source == nil {
		return m.startThrowaway(ctx, project, opts)
	}
	return m.startThrowawayWith(ctx, opts, func(s *Sandbox, lock state.Lock) error { return s.createFrom(ctx, source, tag, opts.Up, lock) })
}

// startThrowaway starts a new one.
func (m *Manager) startThrowaway(ctx context.Context, project string, opts RunOptions) (*Throwaway, error) {
	return m.startThrowawayWith(ctx, opts, func(s *Sandbox, lock state.Lock) error {
		return s.create(ctx, state.Record{Name: s.Name(), Project: project, Throwaway: true}, opts.Up, lock)
	})
}

// startThrowawayWith has create make the sandbox and start it.
func (m *Manager) startThrowawayWith(ctx context.Context, opts RunOptions, create func(*Sandbox, state.Lock) error) (*Throwaway, error) {
	m.sweep()
	s := m.at(m.Home.NewThrowaway())
	s.keepsWork, s.noPush = opts.Apply, opts.NoPush
	lock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	if err := create(s, lock); err != nil {
		lock.Release()
		return nil, err
	}
	t := &Throwaway{sandbox: s, opts: opts, started: time.Now()}
	if t.record, err = s.dir.Read(); err == nil {
		err = s.mountForUp(ctx, opts.Up)
	}
	if lock.Release(); err == nil {
		err = s.awaitBoot(ctx, opts.Up)
	}
	if err != nil {
		_, endErr := t.end()
		return nil, errors.Join(err, endErr)
	}
	return t, nil
}

// Name returns the name that the throwaway was given.
func (t *Throwaway) Name() string { return t.sandbox.Name() }

// Closed says what became of a throwaway.
type Closed struct {
	// Kept is the name of the stopped sandbox that has its work, or "".
	Kept string
	// IsInterrupted says that it was kept because its command was cut short.
	IsInterrupted bool
}

// Close saves the throwaway's memory and browser identities, and then deletes or keeps it.
// What was done before an interruption counts too, so ctx should outlast the one of Run.
// Its error says what could not be saved.
func (t *Throwaway) Close(ctx context.Context) (Closed, error) {
	s := t.sandbox
	if !t.isInterrupted || !t.isFrozen && len(t.opts.Out) == 0 && s.dir.IsUnfinished() && t.hasNoWork(ctx) {
		s.dir.MarkFinished()
	}
	defer s.m.Home.Spares().Retain(s.original, s.dir.Live().Disk()).Release()
	unsaved := t.save(ctx)
	defer s.m.Watch.Lap("remove the sandbox")
	kept, err := t.end()
	if err != nil {
		s.warnf("could not remove the sandbox: %v", err)
	}
	return Closed{kept, t.isInterrupted}, unsaved
}

func (t *Throwaway) hasNoWork(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	file, err := t.sandbox.m.settingsFile(t.record.Project)
	if err != nil {
		return false
	}
	work, err := t.sandbox.workspace(t.record, file).Unapplied(ctx)
	return err == nil && work.IsEmpty()
}

// save stops a throwaway that has a memory or browsers, and saves what it has of those.
func (t *Throwaway) save(ctx context.Context) error {
	s, r := t.sandbox, t.record
	if !r.HasMemory() && r.Browser == nil {
		return nil
	}
	reply, err := control.Stop.Call(ctx, s.dial, control.StopRequest{})
	if err != nil {
		reply.Unclean = "it was stopped, or its supervisor died"
	}
	for _, why := range reply.Unsaved {
		s.warnf("%s", why)
	}
	if !r.HasMemory() {
		return nil
	}
	return cmp.Or(s.m.checkSaved(r, reply), s.m.pushMemory(ctx, r.Memory, StopOptions{NoPush: t.opts.NoPush}))
}

// end returns once the VM and the supervisor are gone, and the directory too
// unless the throwaway is kept. Then it returns the name of that sandbox.
func (t *Throwaway) end() (kept string, err error) {
	d := t.sandbox.dir
	isKept := d.IsToBeKept() || !d.Exists()
	if isKept {
		// The lock keeps other commands from taking it for an orphan.
		lock, err := t.sandbox.lock(context.Background())
		if err != nil {
			t.sandbox.launched.End()
			return "", err
		}
		defer lock.Release()
	}
	t.sandbox.launched.End()
	if isKept && d.IsToBeKept() {
		to, err := d.Keep(context.Background())
		if err != nil {
			return "", err
		}
		return to.Name(), nil
	}
	if isKept && d.Kept().Exists() {
		return d.Kept().Name(), nil // another command has kept it
	}
	// The supervisor has done this, unless it was killed.
	if _, err := d.Delete(); !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return "", nil
}
