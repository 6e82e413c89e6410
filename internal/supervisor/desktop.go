package supervisor

import (
	"context"
	"os"
	"sync"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/wire"
)

// desktopViewer is the feature that shows and drives the guest's desktop.
type desktopViewer struct {
	base
	mu    sync.Mutex
	links desktop.Links
}

func (v *desktopViewer) Start(_ context.Context, _ control.Live, services wire.Mux) error {
	guest := v.s.openActive
	wire.CheckDesktop.Relay(services, guest)
	wire.Screenshot.Relay(services, guest)
	wire.Input.Relay(services, guest)
	control.Viewer.Handle(services, func(*wire.Stream, wire.None) (_ desktop.Links, err error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.links == (desktop.Links{}) {
			v.links, err = desktop.Serve(v.s.life, os.DirFS(v.s.dir.Pin(images.NoVNC)), guest)
		}
		return v.links, err
	})
	return nil
}
