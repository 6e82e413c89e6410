package sandbox

import (
	"context"
	"os"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// ConnectDesktop is Connect, but makes no sandbox that would have no desktop.
func (s *Sandbox) ConnectDesktop(ctx context.Context) (wire.Opener, error) {
	if !s.isNamed && !s.dir.Exists() {
		r, _, err := s.m.projectRecord(UpOptions{})
		if err != nil {
			return nil, err
		}
		if r.Settings.Init != spec.Systemd || r.ImageSpec().Base == spec.Headless {
			return nil, hint.With(errcode.NotFound.New("there is no sandbox with a desktop here"), "make one with `sandbox up --profile desktop`")
		}
	}
	return s.Connect(ctx)
}

// View brings the sandbox up if need be, and has its supervisor show the desktop until it stops.
func (s *Sandbox) View(ctx context.Context) (desktop.Links, error) {
	open, err := s.ConnectDesktop(ctx)
	if err == nil {
		_, err = wire.CheckDesktop.Call(ctx, open, wire.None{})
	}
	if err != nil {
		return desktop.Links{}, err
	}
	// Only a desktop that came as a container image can lack the viewer.
	if _, missing := os.Stat(s.dir.Pin(images.NoVNC)); missing != nil {
		if err := s.withRecord(ctx, func(state.Record, state.Lock) error { return s.m.host().PinViewer(ctx, s.dir) }); err != nil {
			return desktop.Links{}, err
		}
	}
	return control.Viewer.Call(ctx, open, wire.None{})
}
