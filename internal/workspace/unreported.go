package workspace

import (
	"os"
	"reflect"
	"slices"

	"github.com/sandbox/sandbox/internal/durable"
)

const (
	unreportedName    = "unreported.json"
	unreportedVersion = 1
	// maxUnreportedWarnings bounds what a guest that fails in ever new ways can make the host store.
	maxUnreportedWarnings = 20
)

// unreported is what the rounds of a Watch have found, and no later sync would find again.
// It waits for a command, which has a user to tell.
type unreported struct {
	Version   int      `json:"version"`
	Warnings  []string `json:"warnings,omitempty"`
	Discarded []string `json:"discarded,omitempty"`
	// Hidden are the paths that were newly hidden.
	Hidden []Hidden `json:"hidden,omitempty"`
}

func (w *Workspace) loadUnreported() (unreported, error) {
	return durable.ReadJSON[unreported](w.stateFile(unreportedName), unreportedVersion)
}

// keepUnreported requires the lock.
func (w *Workspace) keepUnreported(s Synced) {
	old, _ := w.loadUnreported()
	now := unreported{
		Version: old.Version, Warnings: union(old.Warnings, s.Warnings), Discarded: union(old.Discarded, s.Discarded),
		Hidden: union(old.Hidden, without(s.Hidden, s.Before.Hidden)),
	}
	if now.Warnings = now.Warnings[:min(len(now.Warnings), maxUnreportedWarnings)]; !reflect.DeepEqual(now, old) {
		now.Version = unreportedVersion
		_ = durable.WriteJSON(w.stateFile(unreportedName), now) // the supervisor's log has it too
	}
}

// takeUnreported adds it to s, as if that sync had found it. It requires the lock.
func (w *Workspace) takeUnreported(s *Synced) {
	kept, err := w.loadUnreported()
	if err != nil {
		return
	}
	s.Warnings, s.Discarded = union(kept.Warnings, s.Warnings), union(kept.Discarded, s.Discarded)
	s.Before.Hidden = without(s.Before.Hidden, kept.Hidden)
	_ = os.Remove(w.stateFile(unreportedName))
}

func union[T comparable](a, b []T) []T { return append(slices.Clip(a), without(b, a)...) }

func without[T comparable](all, unwanted []T) []T {
	isUnwanted := make(map[T]bool, len(unwanted))
	for _, item := range unwanted {
		isUnwanted[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return isUnwanted[item] })
}
