package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/wire"
)

// How long a command waits for the remote.
const (
	briefTimeout = 10 * time.Second // where it can do without
	cloneTimeout = 2 * time.Minute
	pushTimeout  = 5 * time.Minute
)

// Leave says what to do without when a sandbox stops or goes.
type Leave struct {
	// NoSave gives up the notes that the vault does not have yet.
	NoSave bool
	// NoPush leaves the vault's commits for a later push.
	NoPush bool
}

// ErrNotPushed reports a command that did all else, and left the notes in the vault.
var ErrNotPushed = errors.New("the memory is saved here, but not pushed")

func (r record) hasMemory() bool { return r.Memory.Dir != "" }

// findMemory returns the vault for r, brought up to date, or the zero Place.
func (m *Manager) findMemory(ctx context.Context, r record, opts UpOptions) (memory.Place, error) {
	if r.SignIn {
		return memory.Place{}, nil
	}
	dir := cmp.Or(opts.Memory, r.Memory.Dir, os.Getenv("SANDBOX_MEMORY"))
	users, err := memory.UsersPlace(config.ProcessEnv())
	if err != nil {
		return memory.Place{}, err
	}
	project := r.Project
	if !m.projectIsThere(r) { // it has none, or has outlived it
		if project, dir = "/", cmp.Or(dir, users.Dir); dir == "" {
			return memory.Place{}, nil
		}
	}
	if dir != "" {
		dir, _ = filepath.Abs(dir)
	}
	place, err := memory.Locate(config.Env{Vars: os.Environ(), WorkDir: project}, dir, opts.Load)
	switch {
	case errors.Is(err, memory.ErrLinked):
		m.Report.Warnf("%v, so it is not taken for the memory; name it with --memory", err)
		return memory.Place{}, nil
	case err != nil:
		return place, err
	case r.hasMemory() && place.Dir != r.Memory.Dir && memory.IsVault(r.Memory.Dir):
		// Its clone would carry the one's notes into the other.
		err := fmt.Errorf("%s has the memory in %s, and keeps it for life", r.Name, r.Memory.Dir)
		return place, hint.With(err, "make another with `sandbox up NAME --memory %s`", place.Dir)
	case memory.IsVault(place.Dir) || place.Remote != "":
		if err := checkBranch(ctx, r, place); err != nil {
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

// checkBranch keeps a throwaway from starting while the vault is on a side branch.
// Its notes could not be saved, and it leaves no disk to save them from later.
func checkBranch(ctx context.Context, r record, place memory.Place) error {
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
	limit := briefTimeout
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

// memoryChange says how place differs from the memory of the running sandbox r.
func (r record) memoryChange(place memory.Place) []string {
	switch {
	case place == r.Memory:
		return nil
	case place.Dir == r.Memory.Dir:
		return []string{"other settings for its memory's remote"}
	default:
		return []string{fmt.Sprintf("%s, not the one in %s", cmp.Or(r.Memory.Dir, "no memory"), place.Dir)}
	}
}

// checkMemory warns if a guest that has just started could not be given its memory.
func (m *Manager) checkMemory(ctx context.Context, r record) {
	if !r.hasMemory() {
		return
	}
	if report, _ := memoryService.Call(ctx, m.dir(r.Name).dial, wire.None{}); report.Problem != "" {
		m.Report.Warnf("%s in %s is out of step: %s", wire.Memory, r.Name, report.Problem)
	}
}

// stopAndSave is stop that fails unless the vault then has all the guest's notes.
// A sandbox that was suspended or has crashed is started to get at them.
func (m *Manager) stopAndSave(ctx context.Context, name string, req stopRequest, lock nameLock) error {
	d := m.dir(name)
	r, _ := d.read() // one that cannot be read must still stop
	if !r.hasMemory() || req.NoSave {
		return m.stop(ctx, name, req)
	}
	state, _ := d.probe(ctx)
	if state == Unresponsive {
		if err := m.stop(ctx, name, req); err != nil {
			return err
		}
	}
	if state != Running {
		if err := d.waitGone(ctx); err != nil || exists(d.live().memorySaved()) {
			return err
		}
		if err := m.revive(ctx, r, lock); err != nil {
			return unsavedError(r, err)
		}
	}
	reply, err := m.halt(ctx, name, req)
	if err != nil {
		return err
	}
	return m.judgeSave(r, reply)
}

// revive runs a sandbox as it last ran.
func (m *Manager) revive(ctx context.Context, r record, lock nameLock) error {
	defer m.Report.Spin("Starting " + r.Name + " to see what it holds")()
	d := m.dir(r.Name)
	if exists(d.live().ram()) {
		if resumed, err := m.resume(ctx, d, lock, nil); resumed || err != nil {
			return err
		}
	}
	s, err := m.prepare(ctx, r, d, UpOptions{})
	if err != nil {
		return err
	}
	defer s.close()
	_, err = m.start(ctx, s, lock)
	return err
}

func (m *Manager) judgeSave(r record, reply stopReply) error {
	if reply.Memory == nil {
		return unsavedError(r, errors.New(cmp.Or(reply.Unclean, "it was already stopping")))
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
		return unsavedError(r, errors.New(reply.Memory.Problem))
	}
	return nil
}

func unsavedError(r record, cause error) error {
	err := fmt.Errorf("the memory of %s could not be saved: %w", r.Name, cause)
	if r.Throwaway {
		return hint.With(err, "`sandbox memory log` shows the commits that arrived before that")
	}
	return hint.With(err, "its disk still has the notes: put that right and repeat the command, or give them up with `sandbox rm --no-save %s`", r.Name)
}

// pushMemory runs here rather than in the supervisor, whose keys may have expired.
func (m *Manager) pushMemory(ctx context.Context, place memory.Place, leave Leave) error {
	if place.Dir == "" || leave.NoPush || !memory.IsVault(place.Dir) {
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

func (d dir) memoryStatus(ctx context.Context, r record, state State) *MemoryStatus {
	if !r.hasMemory() {
		return nil
	}
	s := &MemoryStatus{Dir: r.Memory.Dir, Unsaved: state != Running && !exists(d.live().memorySaved())}
	if state == Running {
		s.Report, _ = memoryService.Call(ctx, d.dial, wire.None{})
	}
	v, err := memory.Open(ctx, r.Memory)
	if err == nil {
		defer v.Close()
		s.Remote, s.Unpushed, err = v.Unpushed()
	}
	if err != nil {
		s.Problem = err.Error()
	}
	return s
}
