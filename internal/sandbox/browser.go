package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/browser"
	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Browsers returns the store of browser identities and leases.
func (m *Manager) Browsers() browser.Home { return browser.Home{Secrets: m.secrets()} }

// RemoveIdentity forgets a browser identity.
func (m *Manager) RemoveIdentity(ctx context.Context, name string) error {
	if err := spec.CheckIdentity(name); err != nil {
		return errcode.Usage.Wrap(err)
	}
	return m.Browsers().Remove(ctx, name)
}

// browserGrant returns the project's, or else the user's. It is nil if there is to be no browser.
func (m *Manager) browserGrant(project config.File) (*spec.Browser, error) {
	users, err := m.Env.LoadUser()
	if g := cmp.Or(project.BrowserGrant(), users.BrowserGrant()); err == nil && g != nil && g.Policy.Mode != policy.None {
		return g, nil
	}
	return nil, err
}

// LoginOptions describes a sign-in by hand.
type LoginOptions struct {
	Identity string
	// URL, if set, is opened first.
	URL string
	// Mode and Allow add to what the project's browsers may reach. So does the URL's host.
	Mode  policy.Mode
	Allow []string
	// Show is given the link to the desktop once Chromium is on it. It returns at
	// once, and may call done to end the sign-in as closing Chromium does.
	Show func(link string, done func())
}

// Login shows the user a throwaway desktop with a Chromium, and saves what they sign in
// to as an identity. The desktop has no secret, tool or agent. If ctx ends, nothing is saved.
func (m *Manager) Login(ctx context.Context, opts LoginOptions) (saved chromium.State, err error) {
	if err := spec.CheckIdentity(opts.Identity); err != nil {
		return saved, errcode.Usage.Wrap(err)
	}
	network, err := m.loginNetwork(opts)
	if err != nil {
		return saved, err
	}
	slot, err := m.Browsers().Take(ctx, browser.Lease{Identity: opts.Identity, Write: true})
	if err != nil {
		return saved, err
	}
	defer slot.Free()
	before, err := slot.Load(ctx)
	if err != nil {
		return saved, err
	}
	t, err := m.startThrowaway(ctx, "", RunOptions{Up: UpOptions{Flags: spec.Settings{Profile: spec.Desktop}, signIn: &network}})
	if err != nil {
		return saved, err
	}
	defer func() {
		_, endErr := t.end()
		err = errors.Join(err, endErr)
	}()
	links, err := t.sandbox.View(ctx)
	if err == nil {
		err = boot.SetChromiumPolicy(ctx, t.sandbox.dial)
	}
	if err != nil {
		return saved, err
	}
	pipe, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		_, _ = wire.Run(ctx, t.sandbox.dial, boot.ChromiumCommand(false), wire.Streams{Stdin: theirs, Stdout: theirs, Stderr: io.Discard})
	}()
	started := m.Report.Spin("Starting Chromium")
	b, err := browser.Attend(ctx, pipe, before, opts.URL)
	if started(); err != nil {
		return saved, err
	}
	defer b.Close()

	signingIn, done := context.WithCancel(ctx)
	defer done()
	opts.Show(links.Control, done)
	_ = b.WaitUntilClosed(signingIn) // State says so if the browser has ended
	if ctx.Err() != nil {
		return saved, context.Cause(ctx)
	}
	if saved, err = b.State(ctx); err == nil {
		err = slot.Save(ctx, saved)
	}
	if err != nil {
		return saved, hint.With(fmt.Errorf("%s was not saved: %w", opts.Identity, err), "%s", cmp.Or(hint.Of(err), "repeat the command, and press Enter when you have signed in"))
	}
	return saved, nil
}

func (m *Manager) loginNetwork(opts LoginOptions) (n spec.Network, _ error) {
	if opts.URL != "" {
		u, err := url.Parse(opts.URL)
		if err := cmp.Or(chromium.CheckURL(opts.URL), err); err != nil {
			return n, errcode.Usage.Wrap(err)
		}
		opts.Allow = append(opts.Allow, u.Host)
	}
	added, err := spec.ParseRules(opts.Allow, false)
	if err = cmp.Or(err, spec.Settings{Network: spec.Network{Mode: opts.Mode}}.Check()); err != nil {
		return n, errcode.Usage.Wrap(err)
	}
	project, err := m.Project()
	if err != nil {
		return n, err
	}
	file, err := m.settingsFile(project)
	if err != nil {
		return n, err
	}
	grant, err := m.browserGrant(file)
	granted := cmp.Or(grant, &spec.Browser{}).Policy
	n = spec.Network{Mode: cmp.Or(opts.Mode, granted.Mode, policy.Allowlist), Rules: policy.Merge(granted.Rules, added)}
	if err == nil && n.Mode != policy.Open && len(n.Rules) == 0 {
		err = hint.With(usagef("the browser could reach nothing"), "give the URL to sign in at, or add --net open")
	}
	return n, err
}
