package e2b

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/spec"
)

const (
	baseTemplate = "base"
	// buildPatience is less than the minute that the SDKs wait for a sandbox.
	buildPatience = 45 * time.Second
)

// template is a system that clients can ask for by name.
type template struct {
	system spec.Settings

	mu sync.Mutex
	// build is the latest attempt to get its image, or nil.
	build *build
}

type build struct {
	done chan struct{}
	err  error
}

// loadTemplates pulls the operator's images. The built-in ones are large, and wait until a client asks.
func (s *server) loadTemplates(ctx context.Context) error {
	s.templates = map[string]*template{
		"code-interpreter-v1": {system: spec.Settings{Profile: spec.E2BInterpreter}},
		"desktop":             {system: spec.Settings{Profile: spec.E2BDesktop}},
	}
	images, err := s.m.PullTemplates(ctx, s.Up.Flags)
	for name, image := range images {
		s.templates[name] = &template{system: spec.Settings{Image: image}}
	}
	return err
}

// awaitImage gets t's image once for all clients. If that takes long it goes on, and the client is told so.
func (s *server) awaitImage(t *template) error {
	t.mu.Lock()
	if t.build == nil {
		b := &build{done: make(chan struct{})}
		t.build = b
		go func() {
			defer close(b.done)
			if _, b.err = s.m.Pull(s.life, t.system.Over(s.Up.Flags), false); b.err != nil {
				s.m.Report.Warnf("%v", b.err)
				t.mu.Lock()
				defer t.mu.Unlock()
				t.build = nil
			}
		}()
	}
	b := t.build
	t.mu.Unlock()
	select {
	case <-b.done:
		return b.err
	case <-time.After(buildPatience):
		return refuse(http.StatusServiceUnavailable, "the template's image is being built, which happens once; try again when the server's output says that it is ready")
	}
}
