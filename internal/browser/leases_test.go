package browser

import (
	"context"
	"log"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
)

// hostMachine is the host's Chromium in place of a VM. TestSlowBrowser has real ones.
type hostMachine struct{ browsertest.Process }

func (hostMachine) Allow(policy.Policy)               {}
func (hostMachine) Denials(time.Time) []gateway.Entry { return nil }

// agent calls the tools of one sandbox.
type agent struct {
	*Leases
	t      *testing.T
	broker *tools.Broker
	latest hostMachine
}

func newAgent(t *testing.T, home Home, shop browsertest.Shop, grant spec.Browser) *agent {
	web := browsertest.NewWeb(t, shop)
	a := &agent{t: t, broker: &tools.Broker{Sandbox: "box", Log: t.Output()}}
	a.Leases = &Leases{Home: home, Sandbox: "box", Log: log.New(t.Output(), "", 0), Start: func(context.Context, *Slot) (Machine, error) {
		a.latest = hostMachine{web.Start(t)}
		return a.latest, nil
	}}
	a.Grant(grant)
	hosts := []policy.Pattern{{Name: "shop.test"}}
	token := spec.Secret{Name: "TOKEN", Value: "for headers", Hosts: hosts}
	a.Shared = func() []spec.Secret { return []spec.Secret{token} }
	a.broker.SetSecrets([]spec.Secret{token}, []spec.Secret{{Name: "PASSWORD", Value: shop.Password, Hosts: hosts}})
	browser, secret := a.Namespaces()
	a.broker.Grant(tools.Grant{Namespace: browser, ToolRules: Limits(grant)}, tools.Grant{Namespace: secret, ToolRules: Limits(grant)})
	t.Cleanup(a.broker.Close)
	return a
}

// run wants an exit status and some text, and returns standard output.
func (a *agent) run(command string, exit int, text string) string {
	a.t.Helper()
	reply := a.broker.Run(a.t.Context(), tools.Request{Words: strings.Fields(command)})
	if all := string(reply.Stdout) + string(reply.Stderr); reply.Exit != exit || !strings.Contains(all, text) {
		a.t.Fatalf("%s: got status %d, want %d and %q in:\n%s", command, reply.Exit, exit, text, all)
	}
	return strings.TrimSpace(string(reply.Stdout))
}

func (a *agent) signIn() {
	a.t.Helper()
	page := a.run("browser navigate https://shop.test/", 0, "title: Sign in")
	element := func(description string) string { return strconv.Itoa(browsertest.Element(a.t, page, description)) }
	a.run("browser type "+element("textbox")+" alice", 0, "")
	a.run("secret fill TOKEN --element "+element("textbox"), 1, "not a password field")
	a.run("secret fill TOKEN --element "+element("password"), 0, "filled")
	a.run("secret fill OTHER --element "+element("password"), tools.ExitRefused, "tools secret request OTHER")
	a.run("secret fill PASSWORD --element "+element("password"), 0, "filled")
	a.run("browser click "+element("button"), 0, "Signed in as alice")
}

// await waits for the only lease to end by itself.
func (a *agent) await(end func()) {
	l := expect.Must(a.find(""))
	end()
	<-l.gone
}

var writer = spec.Browser{Write: []string{"work"}, Rules: spec.ToolRules{Secrets: []string{"PASSWORD"}}}

func TestAnotherSandboxIsSignedIn(t *testing.T) {
	home, shop := newHome(t), browsertest.NewShop()
	one, two := newAgent(t, home, shop, writer), newAgent(t, home, shop, spec.Browser{Identities: []string{"work"}})
	one.run("browser read", 1, "has no lease")
	one.run("browser acquire --write", tools.ExitUsage, "needs an identity")
	one.run("browser acquire --identity other", tools.ExitRefused, "may not use")
	one.run("browser acquire --for 3h", tools.ExitUsage, "cannot last")
	two.run("browser acquire --identity work --write", tools.ExitRefused, "may not write")
	two.run("browser acquire --identity work", 1, "there is no identity named work")

	id := one.run("browser acquire --identity work --write", 0, "saves work, ends in 1")
	one.run("browser acquire --identity work --write", tools.ExitBusy, "work has a writer, which is lease "+id)
	two.run("browser read --lease "+id, 1, "has no lease")
	one.run("browser navigate file:///etc/passwd", tools.ExitRefused, "not an http or https URL")
	one.run("browser navigate https://shop.test.evil.test/", 0, "[2 password")
	one.run("secret fill PASSWORD --element 2", tools.ExitRefused, `belongs to "https://shop.test.evil.test"`)
	one.signIn()
	one.run("browser wait Never --timeout 10ms", tools.ExitTimeout, "within 10ms")
	one.run("browser extend --for 2h", 0, "ends in ")
	expect.Equal(t, expect.Must(home.Leases(t.Context()))[0].left() > time.Hour, true)

	// A save that fails loses nothing.
	expect.OK(t, os.Mkdir(home.identityPath("work"), 0o700))
	one.run("browser release", 1, "the lease goes on")
	expect.OK(t, os.Remove(home.identityPath("work")))
	one.run("browser release --lease "+id, 0, "and saved work")
	one.run("browser read --lease "+id, 1, "has ended: it was released, and work was saved")

	// This one was never given the password, and does not see it either.
	id = two.run("browser acquire --identity work", 0, "reads work")
	two.run("browser navigate https://shop.test/", 0, "# Signed in as alice\nSession [masked]\nPassword [masked]\n")
	two.run("browser navigate --new-tab --json https://shop.test/b", 0, `{"tab":2,"tabs":2,"url":"https://shop.test/b","title":"Account"`)
	two.run("browser close 1", 0, "2 https://shop.test/b (current)")
	two.run("browser acquire", 0, "no identity")
	two.run("browser read", tools.ExitUsage, "several leases")
	two.run("browser list --json", 0, `[{"lease":"`+id+`","sandbox":"box","identity":"work","write":false,"expires":"`)
	two.broker.Close()
	expect.Equal(t, expect.Must(home.Leases(t.Context())), []Lease{})
}

func TestWhatEachEndOfALeaseSaves(t *testing.T) {
	for _, c := range []struct {
		why   string
		end   func(*agent)
		saves bool
	}{
		{"it expired, and work was saved", func(a *agent) { a.run("browser extend --for 1s", 0, "") }, true},
		{"its sandbox stopped", (*agent).Close, true},
		{"its browser crashed; work could not be saved", func(a *agent) { _ = a.latest.Close() }, false},
		{"released without saving", func(a *agent) { a.run("browser release --discard", 0, "") }, false},
		{"no longer granted", func(a *agent) { a.Grant(spec.Browser{Identities: writer.Write}) }, false},
	} {
		t.Run(c.why, func(t *testing.T) {
			home := newHome(t)
			a := newAgent(t, home, browsertest.NewShop(), writer)
			a.run("browser acquire --identity work --write", 0, "")
			a.signIn()
			a.await(func() { c.end(a) })
			a.run("browser read", 1, c.why)
			state, _, _ := home.load(t.Context(), "work")
			expect.Equal(t, len(state.Cookies) == 1, c.saves)
			expect.Equal(t, len(a.Unsaved()) == 1, strings.Contains(c.why, "could not be saved"))
			expect.Equal(t, expect.Must(home.Leases(t.Context())), []Lease{})
		})
	}
}

func TestTheSandboxsOwnSecretsAreMaskedInEveryLease(t *testing.T) {
	a := newAgent(t, newHome(t), browsertest.NewShop(), spec.Browser{})
	a.run("browser acquire", 0, "")
	a.run("browser navigate https://shop.test/?FOR+HEADERS", 0, "url: https://shop.test/?[masked]\n")
}

func TestAFillThatAsksNamesItsField(t *testing.T) {
	a := newAgent(t, newHome(t), browsertest.NewShop(), spec.Browser{Rules: spec.ToolRules{Secrets: []string{"PASSWORD"}, Ask: []string{"fill"}}})
	a.run("browser acquire", 0, "")
	a.run("browser navigate https://shop.test/", 0, `[2 password "Password"]`)
	a.run("secret fill PASSWORD --element 2", tools.ExitUsage, "--origin")
	approved := func(element, origin string) (question string, reply tools.Reply) {
		asked := make(chan string, 1)
		reply = a.broker.Run(t.Context(), tools.Request{
			Words: []string{"secret", "fill", "PASSWORD", "--element", element, "--origin", origin, "--field", `password "Password"`},
			Note: func(string) {
				q := a.broker.Questions()[0]
				asked <- q.Exact()
				_ = a.broker.Answer(tools.Answer{ID: q.ID, Approve: true})
			},
		})
		return <-asked, reply
	}
	for element, origin := range map[string]string{"1": "https://shop.test", "2": "https://other.test"} {
		_, reply := approved(element, origin)
		expect.Equal(t, reply.Exit, tools.ExitRefused)
		expect.Contains(t, string(reply.Stderr), "not what the user approved")
	}
	a.run("browser read", 0, `[1 textbox "User"] Password [2 password "Password"]`)
	question, reply := approved("2", "https://shop.test")
	expect.Contains(t, question, `"origin": "https://shop.test"`)
	expect.Contains(t, question, `"field": "password \"Password\""`)
	expect.Contains(t, string(reply.Stderr), "filled element 2")
}
