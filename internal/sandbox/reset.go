package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/undo"
)

// keptSystem is a system that a reset has replaced. Its files stay on the disk,
// out of the guest's sight, for as long as its undo entry lasts.
type keptSystem struct {
	// Entry is the name of that entry's folder.
	Entry string `json:"entry"`
	// These are what drives had.
	Resets   int         `json:"resets"`
	Image    images.Spec `json:"image"`
	ImagePin string      `json:"image_pin"`
	// Flags has only those that choose a system.
	Flags Settings `json:"flags"`
}

// systemSwap has a start replace the sandbox's system.
type systemSwap struct {
	// keepAs has the Entry and the Flags of the system that goes.
	keepAs keptSystem
	// backTo is the system that comes, or nil for a fresh one.
	backTo *keptSystem
}

// withSystemOf returns s with the settings of other that choose a system.
func (s Settings) withSystemOf(other Settings) Settings {
	s.Profile, s.Image, s.Init = other.Profile, other.Image, other.Init
	return s
}

// Reset reboots a sandbox on the image that a new one would get, without the
// changes to its system. It returns the description of that image.
//
// Nothing is copied or deleted on the way: the supervisor commits the new drives
// by one rename, and the guest clears away old changes once Undo has let them go.
func (m *Manager) Reset(ctx context.Context, name string, opts UpOptions) (string, error) {
	if err := m.reset(ctx, name, opts); err != nil {
		return "", err
	}
	return m.dir(name).imageDescription(), m.awaitBoot(ctx, name, opts)
}

func (m *Manager) reset(ctx context.Context, name string, opts UpOptions) error {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	defer lock.release()
	r, err := m.dir(name).read()
	if err != nil || r.Throwaway {
		return errors.Join(err, errThrowaway(r))
	}
	entry, err := m.undoStore().Begin(m.systemRecord(r, "the reset"))
	if err != nil {
		return err
	}
	defer entry.Close()
	if _, err := m.swapSystem(ctx, r, entry, nil, opts, lock); err != nil {
		return err
	}
	return m.mountForUp(ctx, name, opts)
}

// systemRecord describes the entry that is to keep r's present system.
func (m *Manager) systemRecord(r record, cause string) undo.Record {
	d := m.dir(r.Name)
	about := r.undoRecord(undo.Reset, fmt.Sprintf("its system before %s: %s", cause, d.imageDescription()))
	about.Elsewhere = allocated(d.disk()) // the host cannot tell how much of that is the system's
	return about
}

// swapSystem reboots r on another system, and keeps the present one under entry.
// It reports whether the swap has happened, which it may have though the boot failed.
func (m *Manager) swapSystem(ctx context.Context, r record, entry *undo.Held, backTo *keptSystem, opts UpOptions, lock nameLock) (bool, error) {
	opts.swap = &systemSwap{keptSystem{Entry: entry.Name(), Flags: Settings{}.withSystemOf(r.Flags)}, backTo}
	opts.Restart = true
	_, err := m.up(ctx, Target{Name: r.Name, Named: true}, opts, lock)
	if _, isKept := m.dir(r.Name).keptSystem(entry.Entry); !isKept {
		return false, errors.Join(err, entry.Delete())
	}
	return true, err
}

func (d dir) keptSystem(e undo.Entry) (keptSystem, bool) {
	v, _ := d.live().drives()
	if at := slices.IndexFunc(v.Kept, func(kept keptSystem) bool { return kept.Entry == e.Name() }); at >= 0 {
		return v.Kept[at], true
	}
	return keptSystem{}, false
}

// swapped returns v with its system among the kept ones. A fresh system gets a
// number that the disk has never had; the caller gives it an image.
func (v drives) swapped(swap systemSwap) drives {
	old := swap.keepAs
	old.Resets, old.Image, old.ImagePin = v.Resets, v.Image, v.ImagePin
	v.Kept, v.Highest = append(v.Kept, old), max(v.Highest, v.Resets)
	if to := swap.backTo; to != nil {
		v.Kept = slices.DeleteFunc(v.Kept, func(kept keptSystem) bool { return kept.Entry == to.Entry })
		v.Resets, v.Image, v.ImagePin = to.Resets, to.Image, to.ImagePin
	} else {
		v.Resets = v.Highest + 1
	}
	return v
}

// undoReset brings back the system alone. /home, /workspace and /memory were
// never replaced, so they stay as they are now.
func (m *Manager) undoReset(ctx context.Context, e *undo.Held, opts UpOptions) (Undone, error) {
	r, lock, err := m.lockMachine(ctx, e.Entry)
	if err != nil {
		return Undone{}, err
	}
	done, err := m.swapSystemBack(ctx, r, e, opts, lock)
	if lock.release(); err != nil {
		return done, err
	}
	return done, m.awaitBoot(ctx, r.Name, opts)
}

func (m *Manager) swapSystemBack(ctx context.Context, r record, e *undo.Held, opts UpOptions, lock nameLock) (Undone, error) {
	old, isKept := m.dir(r.Name).keptSystem(e.Entry)
	if !isKept {
		return Undone{}, m.explainMissingSystem(r, e)
	}
	redo, err := m.undoStore().Begin(byUndo(m.systemRecord(r, "an undo")))
	if err != nil {
		return Undone{}, err
	}
	defer redo.Close()
	isSwapped, err := m.swapSystem(ctx, r, redo, &old, opts, lock)
	if !isSwapped {
		return Undone{}, err
	}
	return Undone{Sandbox: r.Name, Displaced: redo.ID()}, errors.Join(err, e.Delete())
}

// explainMissingSystem drops the entry, unless a later restore may have taken its system along.
func (m *Manager) explainMissingSystem(r record, e *undo.Held) error {
	for _, later := range m.undoStore().List() {
		if _, isKept := dir(later.Dir).keptSystem(e.Entry); isKept {
			err := fmt.Errorf("%s has been restored from a snapshot since that reset", r.Name)
			return hint.With(err, "first run `sandbox undo --id %s`", later.ID())
		}
	}
	err := fmt.Errorf("%s has no system to go back to: that reset was cut short before it changed anything, or is undone", r.Name)
	return hint.With(errors.Join(err, e.Delete()), "`sandbox undo --list` shows what came before it")
}
