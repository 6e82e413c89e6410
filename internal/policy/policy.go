// Package policy decides what a guest may reach. It only decides: it looks up
// no name and opens no socket.
package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Mode decides what a guest may reach where no rule applies.
type Mode string

// The modes.
const (
	Allowlist Mode = "allowlist" // only what a rule allows
	Ask       Mode = "ask"       // also what the user allows while a connection waits
	Open      Mode = "open"      // the public internet, UDP included
	None      Mode = "none"      // nothing at all, whatever the rules say
)

// Modes lists the modes, the default first.
var Modes = []string{string(Allowlist), string(Ask), string(Open), string(None)}

// Rule allows or denies a pattern. Scripts depend on its JSON.
type Rule struct {
	Host Pattern `json:"host"`
	Deny bool    `json:"deny"`
	// ReadOnly allows only downloads, unless another rule or the mode allows the host too.
	ReadOnly bool `json:"read_only,omitempty"`
	// Source says where the rule came from.
	Source string `json:"source,omitempty"`
}

// Merge returns older followed by newer, with only the last rule for each pattern.
func Merge(older, newer []Rule) (rules []Rule) {
	for _, rule := range slices.Concat(older, newer) {
		rules = append(slices.DeleteFunc(rules, func(r Rule) bool { return r.Host == rule.Host }), rule)
	}
	return rules
}

// Policy is a mode and a list of rules. The last rule that matches wins.
type Policy struct {
	Mode  Mode   `json:"mode"`
	Rules []Rule `json:"rules"`
	// Only, unless it is empty, denies all that it does not match. It allows nothing.
	Only []Pattern `json:"only,omitempty"`
}

// Denial is a refusal, with the change of settings that would lift it.
type Denial struct {
	Reason string
	// Mode and Allow are the mode and the rule that would allow the target. If both are empty, nothing would.
	Mode  Mode
	Allow string
}

func (d Denial) Error() string { return d.Reason }

// match applies the rules to t. A match is exact if the rule has t's own name, or a CIDR that is
// entirely private: 0.0.0.0/0 does not open the office network.
func (p Policy) match(t Target) (allowed, exact, denied bool) {
	for _, rule := range p.Rules {
		if rule.Host.Matches(t) {
			isExact := t.Name != "" && rule.Host.Name == t.Name || within(privateRanges, rule.Host.Prefix)
			allowed, exact, denied = !rule.Deny, !rule.Deny && (exact || isExact), rule.Deny
		}
	}
	return allowed, exact, denied
}

const notListed = "it is not on the allow-list"

// Judge returns a Denial unless t may be resolved and dialled. Admit must then check each of its addresses.
func (p Policy) Judge(t Target) error {
	allowed, _, denied := p.match(t)
	switch {
	case p.Mode == None:
		return Denial{Reason: "the network is off", Mode: Allowlist, Allow: suggest(t)}
	case t.Name == "" && isClosed(destination(t.Addr)):
		return Denial{Reason: "the address is always closed"}
	case len(p.Only) > 0 && !slices.ContainsFunc(p.Only, func(only Pattern) bool { return only.Matches(t) }):
		return Denial{Reason: "it is not in the sandbox's allow_out"}
	case denied:
		return Denial{Reason: "a rule denies it", Allow: suggest(t)}
	case !allowed && (p.Mode != Open || t.Name == HostName):
		return Denial{Reason: notListed, Allow: suggest(t)}
	}
	return nil
}

// Question returns the rule that the user is to be asked about before a connection to t, or "" if the policy decides.
func (p Policy) Question(t Target) string {
	if p.Mode != Ask {
		return ""
	}
	if denial, ok := errors.AsType[Denial](p.Judge(t)); ok && denial.Reason == notListed {
		return denial.Allow
	}
	return ""
}

// JudgeUDP is Judge for datagrams. They carry no server name that could be checked, so they need Open.
func (p Policy) JudgeUDP(t Target) error {
	if p.Mode != Open {
		return Denial{Reason: "UDP needs an open network", Mode: Open}
	}
	return p.Judge(t)
}

// Outright returns p without its read-only rules.
func (p Policy) Outright() Policy {
	p.Rules = slices.DeleteFunc(slices.Clone(p.Rules), func(r Rule) bool { return r.ReadOnly })
	return p
}

// JudgeWrite returns a Denial if only a read-only rule allows t, or opens the address at which t was
// dialled. That address is invalid behind a proxy.
func (p Policy) JudgeWrite(t Target, dialled netip.Addr) error {
	if p = p.Outright(); p.Judge(t) != nil || dialled.IsValid() && p.Admit(t, dialled, nil) != nil {
		return Denial{Reason: "it is a package mirror, which is allowed only for downloads", Allow: suggest(t)}
	}
	return nil
}

// ForRedirect returns the policy for following a redirect to t, from a mirror at the given address.
// It opens the public internet, and a private address only to a mirror that is not public itself.
// The rules that deny still hold, and the host's own ports stay closed.
func (p Policy) ForRedirect(mirror netip.Addr, t Target) Policy {
	if p.Mode != None {
		p.Mode = Open
	}
	if (mirror.IsLoopback() || mirror.IsValid() && isPrivate(destination(mirror))) && t.Name != HostName {
		p.Rules = slices.Concat([]Rule{{Host: t.Pattern()}}, p.Rules)
	}
	return p
}

// Knows reports whether name is allowed on any port, and so may be looked up.
func (p Policy) Knows(name string) bool {
	onPort := func(r Rule) bool { return p.Judge(Target{Name: name, Port: r.Host.Port}) == nil }
	return onPort(Rule{}) || slices.ContainsFunc(p.Rules, onPort) || slices.ContainsFunc(p.Only, func(only Pattern) bool { return onPort(Rule{Host: only}) })
}

// Names reports whether a rule allows t by its exact name.
func (p Policy) Names(t Target) bool {
	_, exact, _ := p.match(t)
	return exact && t.Name != ""
}

// Admit says whether t, which Judge has allowed, may be dialled at addr. The
// host's own addresses are in own.
func (p Policy) Admit(t Target, addr netip.Addr, own []netip.Addr) error {
	if t.Name == HostName && addr.IsLoopback() {
		return nil
	}
	addr = destination(addr)
	_, exactAddress, denied := p.match(Target{Addr: addr, Port: t.Port})
	switch {
	case addr.IsLoopback() || slices.Contains(own, addr):
		return Denial{Reason: fmt.Sprintf("%s is the host itself, which a sandbox reaches only as %s", addr, HostName)}
	case isClosed(addr):
		return Denial{Reason: fmt.Sprintf("%s is always closed", addr)}
	case denied:
		return Denial{Reason: fmt.Sprintf("a rule denies %s", addr), Allow: addr.String()}
	case isPrivate(addr) && !exactAddress && !p.Names(t):
		return Denial{Reason: fmt.Sprintf("%s is private, which only an exact rule opens", addr), Allow: suggest(t)}
	}
	return nil
}

// suggest returns the pattern that a person would allow for t.
func suggest(t Target) string {
	if t.Name != HostName && (t.Port == 80 || t.Port == 443) {
		return t.Host()
	}
	return t.String()
}
