package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// How long a command waits for a vault's remote.
const (
	pullTimeout  = 10 * time.Second // where it can do without
	cloneTimeout = 2 * time.Minute
	pushTimeout  = 5 * time.Minute
)

// ErrNotPushed reports a command that did all else, and left the notes in the vault.
var ErrNotPushed = errcode.NotPushed.New("the memory is saved here, but not pushed")

// LocateVault returns the place of the vault in dir or, if that is "", of the one that the caller's
// directory implies. There need not be a vault there. It needs no home, and so works in a guest too.
func (c Caller) LocateVault(dir string) (memory.Place, error) {
	place, err := memory.Locate(c.Env, cmp.Or(dir, c.Env.Get("SANDBOX_MEMORY")), func(project string) (config.File, error) {
		if c.InGuest() {
			return config.File{}, nil // the project's copy names the host's vault and remote
		}
		return c.settingsFile(project)
	})
	place.Env = &c.Env
	if home, err := c.Env.Home(); err == nil {
		place = control.GuardVault(place, c.Env, state.Home(home), c.Report.Warnf)
	}
	return place, err
}

// InGuest reports whether this is the `sandbox` command that a guest has for its memory.
func (c Caller) InGuest() bool { return c.Env.Get(wire.GuestVariable) != "" }

// Vault returns the place of the sandbox's memory. It has no Dir if there is none.
func (s *Sandbox) Vault() (memory.Place, error) {
	r, err := s.read()
	return s.m.guarded(r.Memory), err
}

func (m *Manager) guarded(place memory.Place) memory.Place {
	return control.GuardVault(place, m.Env, m.Home, m.Report.Warnf)
}

// findMemory returns the vault for r, brought up to date, or the zero Place.
func (m *Manager) findMemory(ctx context.Context, r state.Record, opts UpOptions) (memory.Place, error) {
	if r.SignIn || opts.installer != nil {
		return memory.Place{}, nil
	}
	dir := cmp.Or(opts.Memory, r.Memory.Dir, m.Env.Get("SANDBOX_MEMORY"))
	users, err := memory.UserPlace(m.Env)
	if err != nil {
		return memory.Place{}, err
	}
	inProject := config.Env{Vars: m.Env.Vars, WorkDir: r.Project}
	if !m.Home.ProjectIsThere(r) { // it has none, or has outlived it
		if inProject.WorkDir, dir = "/", cmp.Or(dir, users.Dir); dir == "" {
			return memory.Place{}, nil
		}
	}
	if dir != "" {
		dir = m.Env.Abs(dir)
	}
	place, err := memory.Locate(inProject, dir, m.settingsFile)
	switch {
	case errors.Is(err, memory.ErrLinked):
		m.Report.Warnf("%v, so it is not taken for the memory; name it with --memory", err)
		return memory.Place{}, nil
	case err != nil:
		return place, err
	case r.HasMemory() && place.Dir != r.Memory.Dir && memory.IsVault(r.Memory.Dir):
		// Its clone would carry the one's notes into the other.
		err := fmt.Errorf("%s has the memory in %s, and keeps it for life", r.Name, r.Memory.Dir)
		return place, hint.With(err, "make another with `sandbox up NAME --memory %s`", place.Dir)
	case memory.IsVault(place.Dir) || place.Remote != "":
		if err := checkVaultBranch(ctx, r, m.guarded(place)); err != nil {
			return place, err
		}
		defer m.Watch.Lap("pull the memory")
		return place, m.pullMemory(ctx, m.guarded(place))
	case dir == "" && place.Dir != users.Dir:
		return memory.Place{}, nil
	case place.Dir == r.Memory.Dir:
		return place, nil // the start warns that it is gone
	default:
		return place, hint.With(fmt.Errorf("%w in %s", memory.ErrNoVault, place.Dir), "make one with `sandbox memory init --dir %s`", place.Dir)
	}
}

// checkVaultBranch keeps a throwaway from starting while the vault is on a side branch.
// Its notes could not be saved, and it leaves no disk to save them from later.
func checkVaultBranch(ctx context.Context, r state.Record, place memory.Place) error {
	if !r.Throwaway || !memory.IsVault(place.Dir) {
		return nil
	}
	v, err := memory.Open(ctx, place)
	if err != nil {
		return nil // the start warns of that
	}
	defer v.Close()
	return v.Repo.CheckBranch()
}

// pullMemory fails only if it leaves no vault.
func (m *Manager) pullMemory(ctx context.Context, place memory.Place) error {
	limit := pullTimeout
	if !memory.IsVault(place.Dir) {
		limit = cloneTimeout
	}
	pulling, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	finish := m.Report.Spin("Pulling the memory")
	_, err := memory.Pull(pulling, place, memory.SyncOptions{})
	finish()
	if err == nil || errors.Is(err, memory.ErrNoRemote) || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !memory.IsVault(place.Dir) {
		if files, _ := os.ReadDir(place.Dir); len(files) > 0 {
			return err
		}
		// What is learned meanwhile needs a home, and merges with the remote's later.
		if _, err := memory.Init(ctx, place, ""); err != nil {
			return err
		}
	}
	if !errors.Is(err, memory.ErrEmptyRemote) {
		m.Report.Warnf("the memory may be out of date: %v", cmp.Or(context.Cause(pulling), err))
	}
	return nil
}

// checkSaved fails unless a stop has put all the guest's notes in the vault.
func (m *Manager) checkSaved(r state.Record, reply control.StopReply) error {
	if reply.Memory == nil {
		return errUnsaved(r, errors.New(cmp.Or(reply.Unclean, "it was already stopping")))
	}
	if refused := reply.Memory.Refused; len(refused) > 0 {
		m.Report.Warnf("the memory takes no link, submodule, dot-directory, filtered or huge file from %s, and left out %s", r.Name, strings.Join(refused, ", "))
	}
	if masked := reply.Memory.Masked; len(masked) > 0 {
		m.Report.Warnf("the notes of %s held secrets, which the memory has by name only: %s", r.Name, strings.Join(masked, ", "))
	}
	if reply.Memory.Unchecked != "" {
		m.Report.Warnf("%s", reply.Memory.Unchecked)
	}
	if reply.Memory.Problem != "" {
		return errUnsaved(r, errors.New(reply.Memory.Problem))
	}
	return nil
}

func errUnsaved(r state.Record, cause error) error {
	err := errcode.MemoryUnsaved.Wrap(fmt.Errorf("the memory of %s could not be saved: %w", r.Name, cause))
	if r.Throwaway {
		return hint.With(err, "`sandbox memory log` shows the commits that arrived before that")
	}
	return hint.With(err, "its disk still has the notes: put that right and repeat the command, or give them up with `sandbox rm --no-save %s`", r.Name)
}

// pushMemory runs here rather than in the supervisor, whose keys may have expired.
func (m *Manager) pushMemory(ctx context.Context, place memory.Place, opts StopOptions) error {
	if place.Dir == "" || opts.NoPush || !memory.IsVault(place.Dir) {
		return nil
	}
	defer m.Report.Spin("Pushing the memory")()
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	if _, err := memorysync.Push(ctx, m.guarded(place)); errors.Is(err, memory.ErrSecret) {
		return hint.With(fmt.Errorf("%w: %w", ErrNotPushed, err), "take it out, then run `sandbox memory push --dir %s`", place.Dir)
	} else if err != nil {
		return hint.With(fmt.Errorf("%w: %w", ErrNotPushed, err), "run `sandbox memory push --dir %s` when the remote works; --no-push accepts the wait", place.Dir)
	}
	return nil
}

// MemoryStatus describes a sandbox's memory. Scripts depend on its JSON.
type MemoryStatus struct {
	Dir    string `json:"dir"`
	Remote string `json:"remote"`
	// Unpushed counts the vault's commits that wait for a push.
	Unpushed int `json:"unpushed"`
	// Unsaved says that a sandbox which is not running may have notes that the vault lacks.
	Unsaved bool `json:"unsaved"`
	memorysync.Report
}

func (s *Sandbox) memoryStatus(ctx context.Context, r state.Record, now control.State) *MemoryStatus {
	if !r.HasMemory() {
		return nil
	}
	status := &MemoryStatus{Dir: r.Memory.Dir, Unsaved: now != control.Running && !s.dir.Live().IsMemorySaved()}
	if now == control.Running {
		status.Report, _ = control.Memory.Call(ctx, s.dial, wire.None{})
	}
	v, err := memory.Open(ctx, s.m.guarded(r.Memory))
	if err == nil {
		defer v.Close()
		status.Remote, status.Unpushed, err = v.Unpushed()
	}
	if err != nil {
		status.Problem = err.Error()
	}
	return status
}
