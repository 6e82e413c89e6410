package policy

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

// rules reads patterns, with "!" before those that deny.
func rules(text string) (all []Rule) {
	for field := range strings.FieldsSeq(text) {
		host, deny := strings.CutPrefix(field, "!")
		all = append(all, Rule{Host: expect.Must(ParsePattern(host)), Deny: deny})
	}
	return all
}

func target(text string) Target {
	p := expect.Must(ParsePattern(text))
	return Target{p.Name, p.Prefix.Addr(), p.Port}
}

func TestPatternsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"example.com": "example.com", "Example.COM.": "example.com", "example.com:443": "example.com:443",
		"*.Example.com:22": "*.example.com:22", "_srv._tcp.db": "_srv._tcp.db", "10.1.2.3/8": "10.0.0.0/8",
		"10.0.0.0/8:5432": "10.0.0.0/8:5432", "::ffff:10.0.0.1": "10.0.0.1", "[2001:db8::1]:80": "[2001:db8::1]:80", "2001:db8::/32": "2001:db8::/32",
	} {
		expect.Equal(t, expect.Must(ParsePattern(text)).String(), want)
	}
	for text, want := range map[string]string{
		"https://example.com/path": "as in example.com", "*": "--net open", "": "write it like", "a b": "write it like",
		"example.com:0": "write it like", "example.com:https": "write it like", "a.*.com": "write it like", "*.": "write it like",
		"-rf": "write it like", "127.1": "write it like", "0x7f000001": "write it like", "2130706433": "write it like", "bücher.de": "write it like",
	} {
		_, err := ParsePattern(text)
		expect.Contains(t, hint.Of(err), want)
	}
}

func TestARuleThatCouldOpenNothingIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		HostName: "needs a port", "localhost:80": "the sandbox itself", "127.0.0.1": "the sandbox itself",
		"169.254.169.254": "always closed", "168.63.129.16": "always closed", "2001:db8::1": "no IPv6",
		HostName + ":80": "", "0.0.0.0/0": "", "10.0.0.1": "", "example.com": "",
	} {
		expect.Error(t, expect.Must(ParsePattern(text)).CheckAllowable(), want)
	}
}

func TestTheLastRuleThatMatchesWins(t *testing.T) {
	for _, c := range []struct {
		mode                   Mode
		rules, allowed, denied string
	}{
		{Allowlist, "", "", "a.test:443 8.8.8.8:53"},
		{Allowlist, "a.test b.test:22", "a.test:1 b.test:22", "b.test:23 x.a.test:1 xa.test:1"},
		{Allowlist, "*.a.test !x.a.test", "y.a.test:1 z.x.a.test:1", "a.test:1 x.a.test:1 ya.test:1"},
		{Allowlist, "!*.a.test x.a.test", "x.a.test:1", "y.a.test:1"},
		{Allowlist, "203.0.113.0/24:22", "203.0.113.9:22", "203.0.113.9:80 203.0.114.9:22 a.test:22"},
		{Allowlist, "*.internal 0.0.0.0/0", "a.internal:1 8.8.8.8:1", HostName + ":80 127.0.0.1:80 169.254.169.254:80"},
		{Open, "!a.test " + HostName + ":80", "b.test:1 8.8.8.8:1 " + HostName + ":80", "a.test:1 " + HostName + ":81"},
		{None, "a.test " + HostName + ":80", "", "a.test:1 " + HostName + ":80"},
	} {
		p := Policy{Mode: c.mode, Rules: rules(c.rules)}
		for text := range strings.FieldsSeq(c.allowed + " | " + c.denied) {
			if want := !strings.Contains(" "+c.denied+" ", " "+text+" "); text != "|" && (p.Judge(target(text)) == nil) != want {
				t.Errorf("%s with %q: %s allowed should be %v", c.mode, c.rules, text, want)
			}
		}
	}
}

func TestOnlyAnExactRuleOpensAPrivateAddress(t *testing.T) {
	private, db := netip.MustParseAddr("10.1.2.3"), target("db.corp.test:5432")
	for text, want := range map[string]string{
		"db.corp.test": "", "db.corp.test:5432 *.corp.test": "", "*.corp.test 10.1.0.0/16": "",
		"*.corp.test": "is private", "*.corp.test 0.0.0.0/0": "is private", "db.corp.test:80 *.corp.test": "is private",
		"db.corp.test !db.corp.test:5432 *.corp.test": "is private", "db.corp.test !10.1.0.0/16": "a rule denies",
	} {
		expect.Error(t, Policy{Mode: Open, Rules: rules(text)}.Admit(db, private, nil), want)
	}
	expect.Error(t, Policy{Mode: Open, Rules: rules("db.corp.test")}.Admit(db, private, []netip.Addr{private}), "the host itself")
}

func TestDoingWhatADenialSaysLiftsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from string) string {
		fields := strings.Fields(from)
		return fields[random.IntN(len(fields))]
	}
	for range 2000 {
		p := Policy{Mode: Mode(pick("allowlist open none"))}
		for range random.IntN(5) {
			p.Rules = Merge(p.Rules, rules(pick("a.test !a.test a.test:22 !a.test:443 *.test !*.test !203.0.113.0/24 !"+HostName+":22")))
		}
		to := target(pick("a.test b.test 203.0.113.1 "+HostName) + pick(":22 :443"))
		if denial, denied := errors.AsType[Denial](p.Judge(to)); denied {
			if denial.Mode != "" {
				p.Mode = denial.Mode
			}
			p.Rules = Merge(p.Rules, rules(denial.Allow))
			expect.OK(t, p.Judge(to))
		}
		expect.Equal(t, to.Name == "" || p.Knows(to.Name), true)
	}
}

func FuzzParsePattern(f *testing.F) {
	for _, seed := range []string{"a.test:1", "*.a", "[::1]:1", "10.0.0.0/8:1", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := ParsePattern(text); err == nil {
			expect.Equal(t, expect.Must(ParsePattern(p.String())), p)
		}
	})
}

func TestOnlyNarrowsAndNeverWidens(t *testing.T) {
	for _, mode := range []Mode{Allowlist, Ask, Open} {
		wide := Policy{Mode: mode, Rules: rules("a.test b.test !denied.test")}
		narrow := wide
		for _, rule := range rules("a.test:443 c.test denied.test 10.0.0.1 " + HostName + ":80") {
			narrow.Only = append(narrow.Only, rule.Host)
		}
		for text, isListed := range map[string]bool{
			"a.test:443": true, "a.test:80": false, "b.test:80": false, "c.test:80": true, "denied.test:80": true, HostName + ":80": true, "192.0.2.1:80": false,
		} {
			expect.Equal(t, narrow.Judge(target(text)) == nil, isListed && wide.Judge(target(text)) == nil)
		}
		expect.Equal(t, []bool{narrow.Knows("a.test"), narrow.Knows("b.test")}, []bool{true, false})
		expect.Equal(t, narrow.Question(target("d.test:80")), "")
		expect.Error(t, narrow.Admit(target("c.test:80"), netip.MustParseAddr("10.0.0.1"), nil), "private")
	}
}
