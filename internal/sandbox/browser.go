package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"github.com/sandbox/sandbox/internal/browser"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// BrowserGrant returns the project's, which may be nil, or else the user's. It is nil if there is to be no browser.
func BrowserGrant(projects *spec.Browser) (*spec.Browser, error) {
	users, err := config.ProcessEnv().LoadUser()
	if g := cmp.Or(projects, users.BrowserGrant()); err == nil && g != nil && g.Policy.Mode != policy.None {
		return g, nil
	}
	return nil, err
}

// prepareBrowser makes what a lease of r's starts from, so that the user sees
// that work and the agent does not wait for it. A lease would try again.
func (m *Manager) prepareBrowser(ctx context.Context, r record, cold bool) error {
	if r.Browser == nil {
		return nil
	}
	err := m.withBrowserKit(ctx, r, func(k browserKit) (err error) {
		if !cold {
			_, err = k.template(ctx)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		m.Report.Warnf("the browser is not ready: %v", err)
	}
	m.Watch.Lap("find the browser's template")
	return context.Cause(ctx)
}

// guestBrowsers is a supervisor's part in its guest's leases.
type guestBrowsers struct {
	leases          browser.Leases
	browser, secret *tools.Namespace
}

// attachBrowsers has the leases' VMs be children of this process, so that they end with it.
func (s *supervisor) attachBrowsers(l launch) {
	home := s.dir.home()
	m := &Manager{Home: home, Store: store.Store{Dir: l.Cache}, Report: logReporter{s}}
	b := &s.tools.browsers
	b.leases.Home, b.leases.Sandbox, b.leases.Log = browser.Home(home), l.Record.Name, s.log
	b.leases.Shared = s.network.secrets
	b.leases.Start = func(ctx context.Context, slot *browser.Slot) (started browser.Machine, err error) {
		err = m.withBrowserKit(ctx, l.Record, func(k browserKit) error {
			vm, err := k.start(ctx, slot.Dir(), l.Cold)
			if err == nil {
				// The authority only signs refusals here, and the browser does not trust it.
				own := &s.network.gateway
				started = connectBrowser(vm, &gateway.Gateway{
					Host: own.Host, Authority: own.Authority, Log: own.Log, Lease: slot.ID, Cure: browser.Cure, Busy: func(int) {},
				})
			}
			return err
		})
		return started, err
	}
	b.browser, b.secret = b.leases.Namespaces()
}

// grants puts g in force. Without one, the broker closes the namespace, and so the leases.
func (b *guestBrowsers) grants(g *spec.Browser) []tools.Grant {
	if g == nil {
		// That alone would save their identities.
		b.leases.Grant(spec.Browser{Policy: policy.Policy{Mode: policy.None}})
		return nil
	}
	b.leases.Grant(*g)
	return []tools.Grant{{Namespace: b.browser, ToolRules: browser.Limits(*g)}, {Namespace: b.secret, ToolRules: browser.Limits(*g)}}
}

// warnUnsaved tells the user what a log that is about to be removed would.
func (m *Manager) warnUnsaved(reply stopReply) {
	for _, why := range reply.Unsaved {
		m.Report.Warnf("%s", why)
	}
}

// SignIn is a throwaway desktop with a Chromium, for the user to sign in with.
type SignIn struct {
	// Conn is Chromium's DevTools pipe.
	net.Conn
	// Link shows the desktop.
	Link      string
	throwaway *Throwaway
}

// SignIn starts one that may reach what p allows, and has no secret, tool or agent.
func (m *Manager) SignIn(ctx context.Context, p policy.Policy) (*SignIn, error) {
	t, err := m.Throwaway(ctx, "", UpOptions{
		Flags: Settings{Profile: images.Desktop}, signIn: &Network{Mode: p.Mode, Rules: p.Rules},
		Load: func(string) (config.File, error) { return config.File{}, nil },
	})
	if err != nil {
		return nil, err
	}
	links, err := m.View(ctx, t.supervisor.record.Name)
	if err == nil {
		err = setBrowserPolicy(ctx, t.Open)
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		_, _ = wire.Run(ctx, t.Open, chromiumCommand(false), wire.Streams{Stdin: theirs, Stdout: theirs, Stderr: io.Discard})
	}()
	return &SignIn{ours, links.Control, t}, nil
}

// End returns once nothing of it is left.
func (s *SignIn) End() error { return s.throwaway.Close() }
