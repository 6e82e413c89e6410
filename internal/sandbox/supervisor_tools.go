package sandbox

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxToolLogSize is larger than that of other logs, since it is the only record of what was done outside.
const maxToolLogSize = 32 << 20

var (
	// questionsService sends them in Data frames, since arguments can be larger than a reply.
	questionsService = wire.Service[wire.None, wire.None]{Name: "tool questions"}
	answerService    = wire.Service[tools.Answer, wire.None]{Name: "tool answer"}
)

// guestTools is a supervisor's part in its guest's `tools` command.
type guestTools struct {
	broker tools.Broker
	// shared returns the secrets that the sandbox has itself.
	shared func() []spec.Secret
	attach func(context.Context)

	mu       sync.Mutex
	declared tools.Declared
	project  func() string // where it is now
	grant    toolGrant
	browsers guestBrowsers
}

// attachTools gives the guest its command if it has a tool, or an agent that may
// ask for a secret. Others are spared the time that this takes.
func (s *supervisor) attachTools(ctx context.Context, guest wire.Opener, g *grant) {
	t := &s.tools
	t.broker.Sandbox, t.broker.Dir, t.broker.Busy = s.record.Name, s.dir.file("async"), s.activity.add
	t.broker.Log = &logWriter{path: s.dir.toolLog(), limit: maxToolLogSize}
	t.declared.Sandbox, t.declared.CheckProject, t.shared = s.record.Name, s.checkProject, s.network.secrets
	t.project = func() string { return s.followed().Project }
	t.attach = func(ctx context.Context) {
		if !t.broker.HasGrants() && !s.record.hasHarness() {
			return
		}
		// The user may need the sandbox to put it right.
		if _, err := wire.AttachTools.Call(ctx, guest, wire.None{}); err != nil {
			s.log.Print("the guest has no `tools` command: ", err)
		}
	}
	if g == nil {
		g = &grant{}
	}
	t.apply(g.Tools)
	t.attach(ctx)
}

// apply puts g in force, unless it is nil, and the secrets as they now are. A
// fresh one without a value is taken away.
func (t *guestTools) apply(g *toolGrant, fresh ...spec.Secret) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := slices.Concat(fresh, t.grant.Secrets)
	if g != nil {
		t.grant, known = *g, slices.Concat(g.Secrets, known)
	}
	t.grant.Secrets = nil
	for _, name := range t.grant.Names {
		if at := slices.IndexFunc(known, func(s spec.Secret) bool { return s.Name == name }); at >= 0 && known[at].Value != "" {
			t.grant.Secrets = append(t.grant.Secrets, known[at])
		}
	}
	var shared []spec.Secret
	for _, secret := range t.shared() {
		shared = append(shared, secret)
	}
	t.declared.Project = t.project()
	t.broker.SetSecrets(shared, t.grant.Secrets)
	t.broker.Grant(append(t.declared.Grants(t.grant.Specs, t.grant.Secrets), t.browsers.grants(t.grant.Browser)...)...)
}

// held names the secrets whose values t has.
func (t *guestTools) held() (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, secret := range t.grant.Secrets {
		names = append(names, secret.Name)
	}
	return names
}

// serveTools answers the guest and the user until ctx ends.
func (s *supervisor) serveTools(ctx context.Context, services wire.Mux) {
	broker := &s.tools.broker
	questionsService.Handle(services, func(stream *wire.Stream, _ wire.None) (wire.None, error) {
		encoder := json.NewEncoder(stream.Writer())
		encoder.SetEscapeHTML(false)
		return wire.None{}, encoder.Encode(broker.Questions())
	})
	answerService.Handle(services, func(_ *wire.Stream, a tools.Answer) (wire.None, error) { return wire.None{}, broker.Answer(a) })
	go broker.Serve(ctx, s.machine.Open)
}
