package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/state"
)

// ensureBase returns r's image without its packages and setup. If a builder makes that, it
// does so now unless the cache has one from the same inputs. With update it starts from nothing.
func (m *Manager) ensureBase(ctx context.Context, r state.Record, file config.File, update bool) (store.Artifact, error) {
	if r.Origin.Built == "" {
		return m.host().EnsureBase(ctx, r, images.Build{})
	}
	defer m.Watch.Lap("find the built image")
	in, err := m.inputsOf(ctx, r, file)
	if err != nil {
		return store.Artifact{}, err
	}
	defer in.close()
	var old images.Inputs
	if cached, err := m.Cache.Current(r.Origin.Built); err == nil {
		old = images.InputsOf(cached.Dir)
	}
	digest, isSame, err := in.compare(old)
	if err != nil {
		return store.Artifact{}, err
	}
	if update || !isSame && digest == old.Digest { // the recipe's revision covers only the digest
		m.Cache.Drop(r.Origin.Built)
	}
	b := &builder{m: m, record: r, inputs: in, digest: digest, isUpdating: update}
	return m.host().EnsureBase(ctx, r, images.Build{Spec: r.ImageSpec(), Folder: in.top, Digest: digest, Run: b.run})
}

func (m *Manager) inputsOf(ctx context.Context, r state.Record, file config.File) (*buildInputs, error) {
	source, err := findImageSource(r, file)
	if err != nil {
		return nil, err
	}
	return m.openInputs(ctx, r, file, source)
}

// ensureProjectImage returns the settings of a new sandbox of the caller's project, once any builder has made its image.
func (m *Manager) ensureProjectImage(ctx context.Context, opts UpOptions, update bool) (state.Record, error) {
	r, file, err := m.projectRecord(opts)
	if err == nil && r.Project != "" {
		// The name of a built image depends on the key.
		if r.ProjectKey, err = m.Home.Projects().Key(r.Project); err == nil {
			r, err = m.withFile(r, file, opts)
		}
	}
	if err != nil || r.Origin.Built == "" && file.Container == nil {
		return r, err
	}
	if update && r.Origin.Built == "" {
		if _, err := m.host().Pull(ctx, r, boot.PullOptions{Update: true}); err != nil {
			return r, err
		}
	}
	base, err := m.ensureBase(ctx, r, file, update)
	if err != nil {
		return r, err
	}
	opts.imageDir = base.Dir
	return m.withFile(r, file, opts)
}

// warnOfStaleBuild is for a sandbox whose image a builder has made. That goes on working, and only a reset may replace it.
func (s *Sandbox) warnOfStaleBuild(ctx context.Context, want state.Record) {
	file, err := s.m.fileOf(want)
	if err != nil {
		return
	}
	isSame := false
	in, err := s.m.inputsOf(ctx, want, file)
	if err == nil {
		defer in.close()
		_, isSame, err = in.compare(images.InputsOf(s.dir.Image()))
	}
	if err != nil {
		s.warnf("%s keeps its image, which could not be built now: %v", s.Name(), err)
	} else if !isSame {
		s.warnf("what the image of %s was built from has changed; `sandbox reset %[1]s` builds it again, and keeps /home, /workspace and /memory", s.Name())
	}
}
