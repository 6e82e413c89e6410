package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// grant is network settings, with the values that a supervisor lacks for them.
// They are fetched by the command, which may have a terminal to unlock them
// with, and reach the supervisor through its socket, never through a file.
type grant struct {
	Network Network       `json:"network"`
	Secrets []spec.Secret `json:"secrets"`
	Mirrors mirrors.Set   `json:"mirrors"` // the host's
	// Harness, if set, is passed on to the guest.
	Harness *wire.Furnishing `json:"harness,omitempty"`
	// Tools is nil if they stay as they are.
	Tools *toolGrant `json:"tools,omitempty"`
}

func (m *Manager) hostMirrors(ctx context.Context) mirrors.Set {
	return mirrors.OfHost(ctx, m.Store.Scratch("mirrors"))
}

// grantFor gathers what a supervisor needs for r, which was old.
func (m *Manager) grantFor(ctx context.Context, old, r record) (*grant, error) {
	return m.grantOver(ctx, old, r, NetworkStatus{})
}

// grantOver leaves out the secrets that a supervisor holds.
func (m *Manager) grantOver(ctx context.Context, old, r record, held NetworkStatus) (_ *grant, err error) {
	had, g := old.Settings.Network, &grant{Network: r.Settings.Network, Mirrors: m.hostMirrors(ctx)}
	for _, name := range values(g.Network.Secrets) {
		if slices.Contains(held.Secrets, name) {
			continue
		}
		secret, err := m.fetchSecret(ctx, name)
		if err != nil && m.exists(r.Name) {
			err = hint.With(err, "%s; or do without it: `sandbox up %s --no-secret %s`", cmp.Or(hint.Of(err), "repeat the command"), r.Name, name)
		}
		if err != nil {
			return g, err
		}
		g.Secrets = append(g.Secrets, secret)
	}
	g.Tools = m.grantTools(ctx, r, held.ToolSecrets)
	if g.Harness, err = r.furnishing(); err != nil {
		return g, err
	}
	role := g.Network.role()
	if role == (spec.Role{}) {
		return g, nil
	}
	// A supervisor would find a fault in the AWS settings only after it had used up the saved RAM.
	issuer, err := secrets.NewIssuer(ctx, role, r.Name)
	// A role that has worked is not tried again, so that the sandbox starts offline too.
	if err != nil || role == had.role() {
		return g, err
	}
	return g, issuer.Prime(ctx)
}

// describeSecret leaves out the value.
func (m *Manager) describeSecret(name string) (spec.Secret, error) {
	secret := spec.Secret{Name: name}
	stored, err := secrets.Store{Home: m.Home}.Get(name)
	for _, text := range stored.Hosts {
		host, err := policy.ParsePattern(text)
		if err != nil {
			return secret, fmt.Errorf("the secret %s: %w", name, err)
		}
		secret.Hosts = append(secret.Hosts, host)
	}
	return secret, err
}

func (m *Manager) fetchSecret(ctx context.Context, name string) (spec.Secret, error) {
	secret, err := m.describeSecret(name)
	if err == nil {
		secret.Value, err = secrets.Store{Home: m.Home}.Value(ctx, name)
	}
	return secret, err
}

// regrant puts now's network in force in a running sandbox. It does so even if
// the record has not changed: a command that was killed may have left the two apart.
func (m *Manager) regrant(ctx context.Context, old, now record) error {
	d := m.dir(now.Name)
	status, err := networkService.Call(ctx, d.dial, wire.None{})
	if err != nil {
		return err
	}
	g, err := m.grantOver(ctx, old, now, status)
	if err != nil {
		return err
	}
	return d.grant(ctx, *g)
}

// grant cannot be interrupted, or it would be in force and not be recorded.
func (d dir) grant(ctx context.Context, g grant) error {
	_, err := grantService.Call(context.WithoutCancel(ctx), d.dial, g)
	return err
}

// RenewSecret gives the running sandboxes that use a secret its present value,
// or takes it from them if it has none. It returns their names.
func (m *Manager) RenewSecret(ctx context.Context, name string) (renewed []string, err error) {
	var users []string
	for _, sandbox := range m.Names() {
		if r, _ := m.dir(sandbox).read(); slices.Contains(append(r.toolSecrets(), values(r.Settings.Network.Secrets)...), name) && m.dir(sandbox).isRunning() {
			users = append(users, sandbox)
		}
	}
	if len(users) == 0 {
		return nil, nil
	}
	secret, err := m.fetchSecret(ctx, name)
	if err != nil {
		secret = spec.Secret{Name: name}
	}
	if errors.Is(err, secrets.ErrNotFound) {
		err = nil
	}
	for _, sandbox := range users {
		// One that is starting has the old value, and the lock until it can be told.
		lock, failure := m.lock(ctx, sandbox)
		if failure == nil {
			switch state, _ := m.dir(sandbox).probe(ctx); state {
			case Running:
				if _, failure = renewService.Call(ctx, m.dir(sandbox).dial, secret); failure == nil {
					renewed = append(renewed, sandbox)
				}
			case Unresponsive:
				failure = fmt.Errorf("%s keeps the old value: %w", sandbox, errUnresponsive(sandbox))
			}
			lock.release()
		}
		err = errors.Join(err, failure)
	}
	return renewed, err
}

// NetworkStatus is what is in force, or will be at the next start.
type NetworkStatus struct {
	Policy policy.Policy     `json:"policy"`
	Ports  []ports.Published `json:"ports"`
	// Secrets names those whose values the supervisor holds.
	Secrets []string `json:"secrets"`
	// ToolSecrets names those that it holds for tools.
	ToolSecrets []string `json:"tool_secrets,omitempty"`
}

// NetworkStatus describes a sandbox's network, and never starts it.
func (m *Manager) NetworkStatus(ctx context.Context, name string) (NetworkStatus, error) {
	if !m.exists(name) {
		return NetworkStatus{}, m.notFound(name)
	}
	d := m.dir(name)
	if state, _ := d.probe(ctx); state == Running {
		return networkService.Call(ctx, d.dial, wire.None{})
	}
	r, err := d.read()
	if err != nil {
		return NetworkStatus{}, err
	}
	reported, _ := images.Mirrors(d.image()) // as at a start, a damaged list allows nothing
	g := grant{Network: r.Settings.Network, Mirrors: m.hostMirrors(ctx).Over(reported)}
	for _, name := range values(g.Network.Secrets) {
		secret, _ := m.describeSecret(name) // one that is missing allows nothing
		g.Secrets = append(g.Secrets, secret)
	}
	status := NetworkStatus{Policy: g.policy()}
	for _, port := range values(g.Network.Ports) {
		status.Ports = append(status.Ports, ports.At(port, port.Host.Port()))
	}
	return status, nil
}

// policy lets the user's rules overrule those that mirrors and secrets bring.
func (g grant) policy() policy.Policy {
	rules := g.Mirrors.Rules()
	for _, secret := range g.Secrets {
		rules = append(rules, secret.Rules()...)
	}
	return policy.Policy{Mode: cmp.Or(g.Network.Mode, policy.Allowlist), Rules: policy.Merge(rules, g.Network.Rules)}
}

// Denials returns what the sandbox behind open has been denied since a time.
func Denials(ctx context.Context, open wire.Opener, since time.Time) []gateway.Entry {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probePatience)
	defer cancel()
	entries, _ := denialsService.Call(ctx, open, since) // they are in its log too
	return entries
}

func (d dir) netLog() string { return d.file("net.log") }

// NetLog is Log for a sandbox's connections.
func (m *Manager) NetLog(ctx context.Context, name string, follow bool, entry func(gateway.Entry)) error {
	return m.readLog(ctx, name, m.dir(name).netLog(), follow, func(line string) {
		// A kill or a full disk may have cut one short.
		if e := (gateway.Entry{}); json.Unmarshal([]byte(line), &e) == nil {
			entry(e)
		}
	})
}
