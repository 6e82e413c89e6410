package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
)

// withSystemOf returns flags with the settings of other that choose a system.
func withSystemOf(flags, other spec.Settings) spec.Settings {
	flags.Profile, flags.Image, flags.Init = other.Profile, other.Image, other.Init
	return flags
}

// Reset reboots the sandbox on the image that a new one would get, without the
// changes to its system. It returns the description of that image.
//
// Nothing is copied or deleted on the way: the supervisor commits the new drives
// by one rename, and the guest clears away old changes once their undo entry has gone.
func (s *Sandbox) Reset(ctx context.Context, opts UpOptions) (image string, _ error) {
	err := s.withRecord(ctx, func(r state.Record, lock state.Lock) error {
		if err := refuseThrowaway(r); err != nil {
			return err
		}
		entry, err := s.m.Home.Undo().Begin(s.systemRecord(r, "the reset"))
		if err != nil {
			return err
		}
		defer entry.Close()
		if _, err := s.swapSystem(ctx, r, entry, nil, opts, lock); err != nil {
			return err
		}
		return s.mountForUp(ctx, opts)
	})
	if err != nil {
		return "", err
	}
	if err = s.awaitBoot(ctx, opts); err == nil && !opts.NoInstall {
		err = s.installIfStale(ctx)
	}
	if err == nil {
		err = s.startDevcontainer(ctx, true)
	}
	return s.dir.ImageDescription(), err
}

// systemRecord describes the undo entry that is to keep the present system.
func (s *Sandbox) systemRecord(r state.Record, cause string) undo.Record {
	about := undoRecord(r, undo.Reset, fmt.Sprintf("its system before %s: %s", cause, s.dir.ImageDescription()))
	about.Elsewhere = state.Allocated(s.dir.Live().Disk()) // the host cannot tell how much of that is the system's
	return about
}

// swapSystem reboots the sandbox on another system, and keeps the present one under entry.
// It reports whether the swap has happened, which it may have though the boot failed.
func (s *Sandbox) swapSystem(ctx context.Context, r state.Record, entry *undo.Held, backTo *state.KeptSystem, opts UpOptions, lock state.Lock) (bool, error) {
	opts.swap = &state.SystemSwap{KeepAs: state.KeptSystem{Entry: entry.Name(), Flags: withSystemOf(spec.Settings{}, r.Flags)}, BackTo: backTo}
	opts.Restart = true
	_, err := s.up(ctx, opts, lock)
	if _, isKept := s.dir.KeptSystem(entry.Entry); !isKept {
		return false, errors.Join(err, entry.Delete())
	}
	return true, err
}

// undoReset brings back the system alone. /home, /workspace and /memory were
// never replaced, so they stay as they are now.
func (s *Sandbox) undoReset(ctx context.Context, r state.Record, e *undo.Held, lock state.Lock) (Undone, error) {
	old, isKept := s.dir.KeptSystem(e.Entry)
	if !isKept {
		return Undone{}, s.explainMissingSystem(e)
	}
	redo, err := s.m.Home.Undo().Begin(byUndo(s.systemRecord(r, "an undo")))
	if err != nil {
		return Undone{}, err
	}
	defer redo.Close()
	isSwapped, err := s.swapSystem(ctx, r, redo, &old, UpOptions{asIs: true}, lock)
	if !isSwapped {
		return Undone{}, err
	}
	return Undone{Sandbox: r.Name, Displaced: redo.ID()}, errors.Join(err, e.Delete())
}

// explainMissingSystem drops the entry, unless a later restore may have taken its system along.
func (s *Sandbox) explainMissingSystem(e *undo.Held) error {
	for _, later := range s.m.Home.Undo().List() {
		if _, isKept := state.Replaced(later).KeptSystem(e.Entry); isKept {
			err := fmt.Errorf("%s has been restored from a snapshot since that reset", s.Name())
			return hint.With(err, "first run `sandbox undo --id %s`", later.ID())
		}
	}
	err := fmt.Errorf("%s has no system to go back to: that reset was cut short before it changed anything, or is undone", s.Name())
	return hint.With(errors.Join(err, e.Delete()), "`sandbox undo --list` shows what came before it")
}
