package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// Network describes the sandbox's network, and never starts it.
func (s *Sandbox) Network(ctx context.Context) (control.NetworkStatus, error) {
	if s.probe(ctx) == control.Running {
		return control.Network.Call(ctx, s.dial, wire.None{})
	}
	r, err := s.read()
	if err != nil {
		return control.NetworkStatus{}, err
	}
	var secrets []spec.Secret
	for _, name := range r.GuestSecrets() {
		secret, _ := s.m.describeSecret(name) // one that is missing allows nothing
		secrets = append(secrets, secret)
	}
	if login, _ := s.m.loginOf(r); login != nil {
		secrets = append(secrets, login.Secret())
	}
	imageMirrors, _ := images.AllMirrors(s.dir.Image(), s.m.Cache) // as at a start, a damaged list allows nothing
	packages := s.m.hostMirrors(ctx, r.Toolchains).Over(imageMirrors).WithRegistries(r.Settings.Settings)
	status := control.NetworkStatus{Policy: control.Policy(r.Settings.Network, packages, secrets)}
	for _, port := range spec.Values(r.Settings.Network.Ports) {
		status.Ports = append(status.Ports, ports.At(port, port.Host.Port()))
	}
	return status, nil
}

// NetLog is Log for the sandbox's connections.
func (s *Sandbox) NetLog(ctx context.Context, follow bool, entry func(gateway.Entry)) error {
	return s.dir.ReadLog(ctx, s.dir.NetLog(), follow, func(line string) {
		// A kill or a full disk may have cut a line short.
		if e := (gateway.Entry{}); json.Unmarshal([]byte(line), &e) == nil {
			entry(e)
		}
	})
}

// AddRules allows or denies hosts, at once and from now on. It returns the policy that results.
func (s *Sandbox) AddRules(ctx context.Context, hosts []string, deny bool) (policy.Policy, error) {
	rules, err := spec.ParseRules(hosts, deny)
	if err != nil {
		return policy.Policy{}, errcode.Usage.Wrap(err)
	}
	if _, err := s.changeNetwork(ctx, spec.Network{Rules: rules}); err != nil {
		return policy.Policy{}, err
	}
	status, err := s.Network(ctx)
	return status.Policy, err
}

// RemovedRule says what RemoveRules did for one host. Scripts depend on its JSON.
type RemovedRule struct {
	Host    policy.Pattern `json:"host"`
	Removed bool           `json:"removed"`
	// Uncovered is the source of a rule for the same host that holds again, or "".
	Uncovered string `json:"uncovered,omitempty"`
}

// RemoveRules takes back the rules that flags or AddRules made for hosts. It reads the
// settings files again, since such a rule may have hidden one of theirs.
func (s *Sandbox) RemoveRules(ctx context.Context, hosts []string) (results []RemovedRule, _ error) {
	named, err := spec.ParseRules(hosts, true)
	if err != nil {
		return nil, errcode.Usage.Wrap(err)
	}
	before, err := s.Network(ctx)
	if err != nil {
		return nil, err
	}
	var removed []policy.Pattern
	for _, rule := range named {
		source := sourceOfRule(before.Policy, rule.Host)
		if results = append(results, RemovedRule{Host: rule.Host, Removed: source != ""}); source == spec.FromFlag {
			removed = append(removed, rule.Host)
		} else if source != "" {
			return nil, hint.With(fmt.Errorf("the rule for %s comes from %s", rule.Host, source), "change it there, or overrule it with `sandbox net allow` or `deny`")
		}
	}
	if len(removed) == 0 {
		return results, nil
	}
	_, err = s.editNetwork(ctx, false, func(r state.Record) (state.Record, error) {
		r.Flags.Network.Rules = slices.DeleteFunc(slices.Clone(r.Flags.Network.Rules), func(rule policy.Rule) bool { return slices.Contains(removed, rule.Host) })
		fresh, _, err := s.m.resolve(ctx, r, UpOptions{})
		r.Settings.Network.Rules = fresh.Settings.Network.Rules
		return r, err
	})
	if err != nil {
		return nil, err
	}
	after, err := s.Network(ctx)
	for i := range results {
		results[i].Uncovered = sourceOfRule(after.Policy, results[i].Host)
	}
	return results, err
}

// sourceOfRule returns "" if p has no rule for host.
func sourceOfRule(p policy.Policy, host policy.Pattern) string {
	if at := slices.IndexFunc(p.Rules, func(r policy.Rule) bool { return r.Host == host }); at >= 0 {
		return p.Rules[at].Source
	}
	return ""
}

func parsePorts(texts []string) (parsed []spec.Port, _ error) {
	for _, text := range texts {
		port, err := spec.ParsePort(text)
		if err != nil {
			return nil, errcode.Usage.Wrap(err)
		}
		parsed = append(parsed, port)
	}
	return parsed, errcode.Usage.Wrap(spec.CheckDistinct(parsed))
}

// AddPorts publishes ports, and returns where they are open. A stopped sandbox opens them at its next start.
func (s *Sandbox) AddPorts(ctx context.Context, texts []string) (open []ports.Published, _ error) {
	added, err := parsePorts(texts)
	if err != nil {
		return nil, err
	}
	var change spec.Network
	for _, port := range added {
		change.Ports = append(change.Ports, spec.Choice[spec.Port]{Value: port})
	}
	if now, err := s.changeNetwork(ctx, change); err != nil || now != control.Running {
		return nil, err
	}
	status, err := s.Network(ctx)
	for _, port := range added {
		if at := slices.IndexFunc(status.Ports, func(p ports.Published) bool { return p.Asked == port }); at >= 0 {
			open = append(open, status.Ports[at])
		}
	}
	return open, err
}

// RemovePorts closes ports, each given as for AddPorts or by either of its numbers. It also returns the texts that match none.
func (s *Sandbox) RemovePorts(ctx context.Context, texts []string) (closed []ports.Published, unknown []string, _ error) {
	named, err := parsePorts(texts)
	if err != nil {
		return nil, nil, err
	}
	status, err := s.Network(ctx)
	if err != nil {
		return nil, nil, err
	}
	var change spec.Network
	for i, text := range texts {
		before := len(closed)
		for _, p := range status.Ports {
			if p.Asked == named[i] || text == strconv.Itoa(int(p.Host)) || text == strconv.Itoa(int(p.Guest)) {
				change.Ports, closed = append(change.Ports, spec.Choice[spec.Port]{Value: p.Asked, Off: true}), append(closed, p)
			}
		}
		if len(closed) == before {
			unknown = append(unknown, text)
		}
	}
	_, err = s.changeNetwork(ctx, change)
	return closed, unknown, err
}

// changeNetwork adds change to the sandbox's flags, and puts it in force. It starts no sandbox that is stopped.
func (s *Sandbox) changeNetwork(ctx context.Context, change spec.Network) (control.State, error) {
	return s.editNetwork(ctx, len(change.Ports) > 0, func(r state.Record) (state.Record, error) {
		return r.WithFlags(spec.Settings{Network: change}), nil
	})
}

func (s *Sandbox) editNetwork(ctx context.Context, changesPorts bool, edit func(state.Record) (state.Record, error)) (now control.State, _ error) {
	err := s.withRecord(ctx, func(old state.Record, lock state.Lock) error {
		r, err := edit(old)
		if err != nil {
			return err
		}
		switch now = s.probe(ctx); {
		case now == control.Unresponsive:
			return s.client().ErrUnresponsive()
		case now == control.Running:
			return s.apply(ctx, old, control.Live{Record: r, Mirrors: s.m.hostMirrors(ctx, r.Toolchains)})
		case now == control.Suspended && changesPorts:
			// Only a supervisor opens ports.
			resumed, err := s.resume(ctx, &r, lock)
			if now = control.Running; resumed || err != nil {
				return err
			}
			now = control.Stopped
		}
		return s.dir.Update(old, r)
	})
	return now, err
}
