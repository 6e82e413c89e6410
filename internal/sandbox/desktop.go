package sandbox

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/wire"
)

var viewerService = wire.Service[wire.None, desktop.Links]{Name: "viewer"}

// ConnectDesktop is Connect, but makes no sandbox that would have no desktop.
func (m *Manager) ConnectDesktop(ctx context.Context, t *Target, opts UpOptions) (wire.Opener, error) {
	if !t.Named && !m.exists(t.Name) {
		r, err := record{Project: t.Project}.with(opts)
		if err != nil {
			return nil, err
		}
		if r.Settings.Init != Systemd || r.imageSpec().Base == images.Headless {
			return nil, hint.With(errors.New("there is no sandbox with a desktop here"), "make one with `sandbox up --profile desktop`")
		}
	}
	return m.Connect(ctx, t, opts)
}

// View has the supervisor of a running sandbox show its desktop, until it stops.
func (m *Manager) View(ctx context.Context, name string) (desktop.Links, error) {
	d := m.dir(name)
	if _, err := wire.CheckDesktop.Call(ctx, d.dial, wire.None{}); err != nil {
		return desktop.Links{}, err
	}
	// Only a desktop that came as an image can lack it.
	if !exists(d.file(images.NoVNC)) {
		if err := m.pinViewer(ctx, name); err != nil {
			return desktop.Links{}, err
		}
	}
	return viewerService.Call(ctx, d.dial, wire.None{})
}

func (m *Manager) pinViewer(ctx context.Context, name string) error {
	lock, err := m.lock(ctx, name)
	if err != nil {
		return err
	}
	defer lock.release()
	hold, err := m.Store.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	return m.pin(ctx, m.library("").NoVNC(), m.dir(name).file(images.NoVNC))
}

func (s *supervisor) offerDesktop(ctx context.Context, services wire.Mux, guest wire.Opener) {
	wire.CheckDesktop.Relay(services, guest)
	wire.Screenshot.Relay(services, guest)
	wire.Input.Relay(services, guest)
	var mu sync.Mutex
	var links desktop.Links
	viewerService.Handle(services, func(*wire.Stream, wire.None) (_ desktop.Links, err error) {
		mu.Lock()
		defer mu.Unlock()
		if links == (desktop.Links{}) {
			links, err = desktop.Serve(ctx, os.DirFS(s.dir.file(images.NoVNC)), guest)
		}
		return links, err
	})
}
