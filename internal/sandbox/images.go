package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// Pull gets all that a sandbox with these flags needs to start offline. With
// update it also replaces what the origins have newer versions of.
func (m *Manager) Pull(ctx context.Context, flags spec.Settings, update bool) ([]store.Artifact, error) {
	if isDockerfile(oci.Ref(flags.Image)) {
		return nil, hint.With(usagef("%s is built, and not pulled", flags.Image), "run `sandbox image build --image %s`", flags.Image)
	}
	settings, err := m.Env.Resolve(flags, config.File{})
	if err != nil {
		return nil, err
	}
	return m.host().Pull(ctx, state.Record{Settings: settings}, boot.PullOptions{Update: update, BootArtifacts: true})
}

// Build is Pull for a new sandbox of the caller's project, with its packages, setup and
// install. With update, the install runs again from nothing.
func (m *Manager) Build(ctx context.Context, opts UpOptions, update bool) ([]store.Artifact, error) {
	r, err := m.ensureProjectImage(ctx, opts, update)
	if err != nil {
		return nil, err
	}
	pulled, err := m.host().Pull(ctx, r, boot.PullOptions{Update: update})
	if built, missing := m.Cache.Current(r.Origin.Built); err == nil && missing == nil {
		pulled = append(pulled, built)
	}
	if err != nil || r.Project == "" {
		return pulled, err
	}
	hold, err := m.Cache.Hold(ctx)
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	if update {
		m.host().DropInstalls(r, 0)
	}
	installed, err := m.at(m.Home.NewThrowaway()).startingDisk(ctx, r, opts)
	if installed.Dir != "" {
		pulled = append(pulled, installed)
	}
	return pulled, err
}

// Push puts the image of the caller's project into a registry, and returns a reference to exactly that version.
func (m *Manager) Push(ctx context.Context, opts UpOptions, to oci.Ref) (oci.Ref, error) {
	if err := to.CheckRemote(); err != nil {
		return "", errcode.Usage.Wrap(err)
	}
	r, err := m.ensureProjectImage(ctx, opts, false)
	if err != nil {
		return "", err
	}
	return m.host().Push(ctx, r, to)
}

// RemoveImage removes an artifact from the cache, by its name or as a reference to a container image.
func (m *Manager) RemoveImage(ctx context.Context, name string) (store.Removal, error) {
	removal, err := m.Cache.Remove(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		removal, err = m.Cache.Remove(ctx, images.Spec{Base: string(oci.Ref(name).Resolve(m.Env.Abs))}.Name())
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = hint.With(errcode.NotFound.Wrap(fmt.Errorf("the cache has no image named %q", name)), "see `sandbox image ls`")
	}
	return removal, err
}

// Prune frees the space of all that is unused and can be had again, and of what is kept for Undo.
func (m *Manager) Prune(ctx context.Context) ([]store.Removal, error) {
	m.sweep()
	// This comes first, since a removed sandbox still has its image pinned.
	freed, undoErr := m.Home.Undo().Clear()
	removals, err := m.Cache.Prune(ctx, m.Home.Copies(), m.host().IsStale)
	if freed > 0 {
		removals = append(removals, store.Removal{What: "what was kept for undo", Freed: freed})
	}
	spares, sparesErr := store.RemoveTree("spare disks", m.Home.Spares().Dir)
	if spares.Freed > 0 {
		removals = append(removals, spares)
	}
	return removals, errors.Join(undoErr, err, sparesErr)
}

// PullTemplates gets all that sandboxes with these flags need, on their own image and on each of the
// user's templates, which it returns by name.
func (m *Manager) PullTemplates(ctx context.Context, flags spec.Settings) (map[string]string, error) {
	users, err := m.Env.LoadUser()
	if err == nil {
		_, err = m.Pull(ctx, flags, false)
	}
	templates := map[string]string{}
	for name, image := range users.Serve.Templates {
		if err != nil {
			break
		}
		if templates[name], err = resolveImage(image, users.Resolve); err == nil {
			_, err = m.Pull(ctx, spec.Settings{Image: templates[name]}.Over(flags), false)
		}
		if err != nil {
			err = fmt.Errorf("the template %s: %w", name, err)
		}
	}
	return templates, err
}
