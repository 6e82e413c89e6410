package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/wire"
)

// ForgetOptions says what to erase from a vault: a note, or every line that holds one of some texts.
type ForgetOptions struct {
	Note  string
	Texts []string
	// Found is shown what would go.
	Found func(memory.Forgetting)
	// Confirm is then asked whether to erase it. If it is nil, nothing is changed or pulled.
	Confirm func() bool
	// Attend returns the options of a pull or a push, and what to call after it.
	Attend func(title string) (memory.SyncOptions, func())
}

// Forgotten is the result of Forget. Scripts depend on its JSON.
type Forgotten struct {
	memory.Forgetting
	// Erased is false after a dry run, and if nothing matched.
	Erased bool `json:"erased"`
	// Remote and Sandboxes are what is known to be free of it, besides the vault.
	Remote    string   `json:"remote"`
	Sandboxes []string `json:"sandboxes"`
	// Unreached is where it may still be, in sentences.
	Unreached []string `json:"unreached"`
}

// Forget erases something from a vault, its history, its remote and the running
// sandboxes. Once it has found what would go, it returns a result with an error too.
func (c Caller) Forget(ctx context.Context, v *memory.Vault, opts ForgetOptions) (*Forgotten, error) {
	if c.InGuest() {
		return nil, hint.With(errors.New("only the host can erase history"), "delete the text and commit, then ask the user to run `sandbox memory forget`")
	}
	if opts.Confirm != nil {
		// The list should be whole. What is missed here is erased all the same, once it arrives.
		_, _ = c.syncClones(ctx, v) // spread reports a sandbox that does not answer
		syncing, finish := opts.Attend("Pulling")
		_, err := v.Pull(ctx, syncing)
		if finish(); err != nil && !errors.Is(err, memory.ErrNoRemote) {
			c.Report.Warnf("the list may lack what only the remote has: %v", err)
		}
	}
	found, err := c.find(ctx, v, opts)
	if err != nil {
		return nil, err
	}
	result := &Forgotten{Forgetting: found, Sandboxes: []string{}, Unreached: []string{}}
	switch opts.Found(found); {
	case opts.Confirm == nil:
		return result, nil
	case found.IsEmpty():
		// An earlier Forget may have been killed, or offline, before it got further than the vault.
		if before, err := v.HasForgotten(); err != nil || !before {
			return result, err
		}
		return result, c.spread(ctx, v, opts, result)
	case !opts.Confirm():
		return result, errors.New("nothing was erased")
	}
	finish := c.Report.Spin("Erasing")
	err = v.Forget(ctx, found)
	if finish(); err != nil {
		return result, err
	}
	result.Erased = true
	return result, c.spread(ctx, v, opts, result)
}

func (c Caller) find(ctx context.Context, v *memory.Vault, opts ForgetOptions) (memory.Forgetting, error) {
	defer c.Report.Spin("Reading the history")()
	if opts.Note != "" {
		return v.FindNote(ctx, opts.Note)
	}
	return v.FindTexts(ctx, opts.Texts)
}

// spread takes an erasure to the sandboxes and the remote, and notes where it cannot go.
func (c Caller) spread(ctx context.Context, v *memory.Vault, opts ForgetOptions, result *Forgotten) error {
	unreached := func(format string, args ...any) {
		result.Unreached = append(result.Unreached, fmt.Sprintf(format, args...))
	}
	clones, guestErr := c.syncClones(ctx, v)
	result.Sandboxes = append(result.Sandboxes, clones.reached...)
	syncing, finish := opts.Attend("Pushing")
	pushed, pushErr := v.Push(ctx, syncing)
	switch finish(); {
	case errors.Is(pushErr, memory.ErrNoRemote):
		pushErr = nil
	case pushErr == nil:
		result.Remote = pushed.Remote
		unreached("other clones of the remote, until they next push or pull")
	default:
		unreached("the remote, until the next push")
	}
	if pushed.Versioned {
		unreached("the old versions that the bucket keeps under %s: delete them", pushed.Remote)
	}
	if pushed.Format == remote.GitRemoteS3 {
		unreached("clones that use git-remote-s3 itself, which can push it back: clone them anew")
	}
	others, err := v.OtherRemotes()
	if len(others) > 0 {
		unreached("%s, until you run `sandbox memory push URL` for each", strings.Join(others, ", "))
	}
	if len(clones.stopped) > 0 {
		unreached("%s, until the next start", strings.Join(clones.stopped, ", "))
	}
	if len(clones.snapshots) > 0 {
		unreached("the snapshots %s, until you remove them", strings.Join(clones.snapshots, ", "))
	}
	unreached("bucket versions, backups, free space on disks, and sandboxes that `undo` can bring back")
	unreached("whatever an agent has read or copied")
	if pushErr != nil {
		return hint.With(errcode.NotPushed.Wrap(fmt.Errorf("the remote still has it: %w", pushErr)), "run `sandbox memory push` once that is put right")
	}
	if guestErr != nil {
		return hint.With(fmt.Errorf("a sandbox still has it: %w", guestErr), "put that right and repeat the command, or remove the sandbox")
	}
	return err
}

// clones are the sandboxes that have a clone of one vault.
type clones struct {
	// reached have just exchanged commits with it. stopped, which include the suspended, do so at their next start.
	reached, stopped []string
	// snapshots, as NAME:TAG, do so when they are restored.
	snapshots []string
}

// syncClones has every running sandbox of v exchange commits with it. An error names those that failed.
func (c Caller) syncClones(ctx context.Context, v *memory.Vault) (all clones, _ error) {
	m, err := c.Manager()
	if err != nil {
		return all, err
	}
	defer c.Report.Spin("Reaching the sandboxes")()
	for _, s := range m.All() {
		if r, _ := s.dir.Read(); r.Memory.Dir != v.Dir {
			continue
		}
		ctx, cancel := context.WithTimeoutCause(ctx, control.MemoryTimeout, s.client().ErrUnresponsive())
		isRunning, failure := s.ifRunning(ctx, func() error {
			_, err := control.SyncMemory.Call(ctx, s.dial, wire.None{})
			return err
		})
		switch cancel(); {
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("%s: %w", s.Name(), failure))
		case isRunning:
			all.reached = append(all.reached, s.Name())
		default:
			all.stopped = append(all.stopped, s.Name())
		}
		for _, snapshot := range s.dir.Snapshots() {
			all.snapshots = append(all.snapshots, s.Name()+":"+snapshot.Tag)
		}
	}
	return all, err
}
