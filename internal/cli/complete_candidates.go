package cli

import (
	"context"
	"strings"

	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func (a *app) sandboxCandidates(ctx context.Context) (found []candidate) {
	m, err := a.manager()
	if err != nil {
		return nil
	}
	for _, s := range m.List(ctx) {
		description := string(s.State)
		if s.Project != "" {
			description += ", " + s.Project
		}
		found = append(found, candidate{s.Name, description})
	}
	return found
}

func (a *app) snapshotCandidates(context.Context) (found []candidate) {
	box, err := a.find(nil)
	if err != nil {
		return nil
	}
	snapshots, _ := box.Snapshots()
	for _, s := range snapshots {
		found = append(found, candidate{s.Tag, ui.Ago(s.Created)})
	}
	return found
}

func (a *app) mountCandidates(ctx context.Context) (found []candidate) {
	s, err := a.find(nil)
	if err != nil {
		return nil
	}
	status, _ := s.Status(ctx)
	for _, m := range status.Mounts {
		found = append(found, candidate{m.Guest, m.Host})
	}
	return found
}

// artifactCandidates are all that `image ls` lists.
func (a *app) artifactCandidates(context.Context) (found []candidate) {
	infos, _ := a.images()
	for _, i := range infos {
		found = append(found, candidate{i.Name, i.Description})
	}
	return found
}

// containerCandidates are the references of the container images in the cache.
func (a *app) containerCandidates(context.Context) (found []candidate) {
	infos, _ := a.images()
	for _, i := range infos {
		// An artifact's name has only a hash of the reference that its description begins with.
		if ref, _, _ := strings.Cut(i.Description, " ("); strings.HasPrefix(i.Name, "oci-") && (images.Spec{Base: ref}).Name() == i.Name {
			found = append(found, candidate{ref, ui.Bytes(i.Size) + ", pulled " + ui.Ago(i.Created)})
		}
	}
	return found
}

// baseCandidates are what `image pull` takes.
func (a *app) baseCandidates(ctx context.Context) (found []candidate) {
	for _, profile := range spec.Lookup("profile").Choices {
		found = append(found, candidate{profile, "a profile"})
	}
	return append(found, a.containerCandidates(ctx)...)
}

func (a *app) agentCandidates(context.Context) (found []candidate) {
	for _, name := range harness.Names(a.env) {
		found = append(found, candidate{name, ""})
	}
	return found
}

func (a *app) secretCandidates(context.Context) (found []candidate) {
	m, err := a.manager()
	if err != nil {
		return nil
	}
	list, _ := m.Secrets()
	for _, s := range list {
		found = append(found, candidate{s.Name, strings.Join(s.Hosts, ", ")})
	}
	return found
}

func (m *memoryCmd) noteCandidates(context.Context) (found []candidate) {
	place, err := m.place()
	if err != nil || !memory.IsVault(place.Dir) {
		return nil
	}
	index, err := notes.Load(place.Dir)
	if err != nil {
		return nil
	}
	for _, n := range index.Notes {
		found = append(found, candidate{n.ID, n.Path})
	}
	return found
}
