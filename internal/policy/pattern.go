package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// HostName is the guest's name for the host's loopback.
const HostName = "host.sandbox.internal"

// Target is what a guest asked to reach: a name, or else an address.
type Target struct {
	Name string
	Addr netip.Addr
	Port uint16
}

// Host returns t without its port.
func (t Target) Host() string {
	if t.Name != "" {
		return t.Name
	}
	return t.Addr.String()
}

func (t Target) String() string { return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port))) }

// Pattern returns the pattern that matches t alone.
func (t Target) Pattern() Pattern {
	if t.Name != "" {
		return Pattern{Name: t.Name, Port: t.Port}
	}
	return Pattern{Prefix: netip.PrefixFrom(t.Addr, t.Addr.BitLen()), Port: t.Port}
}

// Pattern is a set of targets, as a user writes it.
type Pattern struct {
	// Name is a host, or "*." and a domain for all the hosts below that domain. If it is empty, the
	// pattern matches the addresses in Prefix.
	Name   string
	Prefix netip.Prefix
	// Port is 0 for every port.
	Port uint16
}

// ParsePattern reads HOST[:PORT], where HOST is a name, a wildcard, an address or a CIDR.
func ParsePattern(text string) (Pattern, error) {
	p, err := parsePattern(strings.TrimSpace(text))
	if err == nil {
		return p, nil
	}
	if u, urlErr := url.Parse(text); urlErr == nil && u.Host != "" {
		return p, hint.With(fmt.Errorf("%.300q is not a host: it is a URL", text), "give only the host, as in %s", u.Host)
	}
	err = fmt.Errorf("%.300q is not a host: %w", text, err)
	if text == "*" {
		return p, hint.With(err, "for the whole public internet, use `--net open`")
	}
	return p, hint.With(err, "write it like example.com, example.com:5432, *.example.com or 10.1.0.0/16")
}

func parsePattern(text string) (p Pattern, err error) {
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return p, errors.New("a port is a number from 1 to 65535")
		}
		text, p.Port = host, uint16(number)
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		p.Prefix = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		return p, nil
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		p.Prefix = prefix.Masked()
		return p, nil
	}
	domain, _ := strings.CutPrefix(text, "*.")
	name, ok := Canonical(domain)
	if !ok {
		return p, errors.New("a name has only letters, digits, hyphens and dots")
	}
	p.Name = strings.TrimSuffix(text, domain) + name
	return p, nil
}

// Canonical returns a host name in lower case and without a final dot. It rejects invalid names,
// and names that a resolver or a proxy could read as an address, such as 127.1 or 0x7f000001.
func Canonical(name string) (string, bool) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	name = strings.TrimSuffix(name, ".")
	last := ""
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || label[0] == '-' || len(label) > 63 || strings.Trim(label, letters) != "" {
			return "", false
		}
		last = strings.ToLower(label)
	}
	isNumber := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	return strings.ToLower(name), len(name) <= 253 && !isNumber
}

func (p Pattern) String() string {
	host := p.Name
	switch {
	case p.Prefix.IsSingleIP():
		host = p.Prefix.Addr().String()
	case p.Prefix.IsValid():
		host = p.Prefix.String()
	}
	if p.Port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(p.Port)))
}

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePattern(string(text))
	return err
}

// Matches reports whether t is in p. Names match names, and CIDRs addresses.
func (p Pattern) Matches(t Target) bool {
	if p.Port != 0 && p.Port != t.Port {
		return false
	}
	if t.Name == "" {
		return p.Prefix.Contains(t.Addr)
	}
	if domain, isWild := strings.CutPrefix(p.Name, "*"); isWild {
		return strings.HasSuffix(t.Name, domain) && t.Name != HostName
	}
	return p.Name == t.Name
}

// CheckAllowable returns an error if a rule that allows p could never open anything.
func (p Pattern) CheckAllowable() error {
	switch {
	case p.Name == HostName && p.Port == 0:
		return hint.With(fmt.Errorf("%s needs a port", HostName), "the host's ports open one at a time, as in %s:5432", HostName)
	case p.Name == "localhost" || p.Prefix.Bits() >= 8 && p.Prefix.Addr().IsLoopback():
		return hint.With(fmt.Errorf("in a sandbox, %s is the sandbox itself", p), "for a port of the host, use %s:PORT", HostName)
	case p.Prefix.Addr().Is6():
		return hint.With(fmt.Errorf("a sandbox has no IPv6 to reach %s with", p), "allow a name instead, which may have an IPv6 address")
	case within(closedRanges, p.Prefix):
		return hint.With(fmt.Errorf("%s is always closed", p), "link-local, metadata and reserved addresses cannot be allowed")
	}
	return nil
}
