package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/ui"
)

// maxSnapshots bounds how much of the host's disk a client can take with them.
const maxSnapshots = 20

func (s *server) offerSnapshots() {
	offer(s, tool{name: "snapshot_save", title: "Save a snapshot", effect: adds, about: `Checkpoint the whole sandbox under a new tag, before something risky. Commands and jobs run on.`}, s.saveSnapshot)
	offer(s, tool{name: "snapshot_restore", title: "Restore a snapshot", effect: destroys, about: `Go back to a snapshot. Every change in the sandbox since then is lost, in /workspace too, and all commands and jobs end. The memory, the user's own files and the snapshot stay.`}, s.restoreSnapshot)
	offer(s, tool{name: "snapshot_list", title: "List snapshots", effect: reads, about: `List the sandbox's snapshots, oldest first.`}, s.listSnapshots)
}

type snapshotInput struct {
	Tag string `json:"tag" jsonschema:"The snapshot's name, of letters, digits, '-', '_' and '.'."`
}

func (s *server) saveSnapshot(ctx context.Context, in snapshotInput) (reply, error) {
	if err := state.CheckTag(in.Tag); err != nil {
		return reply{}, err
	}
	if _, err := s.enter(ctx); err != nil {
		return reply{}, err
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	box := s.box.current()
	if all, _ := box.Snapshots(); len(all) >= maxSnapshots {
		err := fmt.Errorf("the sandbox has %d snapshots, and this tool stops at %d", len(all), maxSnapshots)
		return reply{}, hint.With(err, "delete some with `sandbox snapshot rm -n %s TAG`", box.Name())
	}
	if err := box.SaveSnapshot(ctx, in.Tag); err != nil {
		return reply{}, err
	}
	return say("Saved the snapshot %s.", in.Tag), nil
}

func (s *server) restoreSnapshot(_ context.Context, in snapshotInput) (reply, error) {
	box := s.box.current()
	if all, _ := box.Snapshots(); !slices.ContainsFunc(all, func(have state.Snapshot) bool { return have.Tag == in.Tag }) {
		return reply{}, hint.With(fmt.Errorf("there is no snapshot %q", in.Tag), "snapshot_list shows those that there are")
	}
	// A client that tires of waiting must not leave it unknown which state the sandbox has.
	if err := box.RestoreSnapshot(s.life, in.Tag, sandbox.StopOptions{}); err != nil {
		return reply{}, err
	}
	return say("The sandbox is back at %s; its later files and processes are gone.", in.Tag), nil
}

func (s *server) listSnapshots(context.Context, struct{}) (reply, error) {
	all, err := s.box.current().Snapshots()
	if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		return reply{}, err
	}
	if len(all) == 0 {
		return say("There are no snapshots."), nil
	}
	var text strings.Builder
	for _, snapshot := range all {
		fmt.Fprintf(&text, "%s\t%s (%s)\n", snapshot.Tag, snapshot.Created.Format(time.RFC3339), ui.Ago(snapshot.Created))
	}
	return reply{text: shorten(text.String(), maxText)}, nil
}
