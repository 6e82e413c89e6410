package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
)

// crateServer is what a cargo index has said about the server of its crates.
type crateServer struct {
	asked    time.Time
	answered bool
	rule     policy.Rule // zero if there is nothing to allow
}

// learnCrateServer asks a cargo index which server has its crates, if the guest's connection to t
// may be cargo's, and allows downloads from there. The gateway asks for itself, since cargo keeps
// the answer for longer than a gateway runs.
func (g *Gateway) learnCrateServer(ctx context.Context, t policy.Target) {
	const retryAfter = 5 * time.Second
	for _, m := range g.access.Load().Mirrors {
		config := m.IndexConfig(t)
		if config == nil {
			continue
		}
		g.learning.Lock()
		defer g.learning.Unlock()
		g.granting.Lock()
		known := g.crateServers[m.URL.String()]
		g.granting.Unlock()
		if known.answered || time.Since(known.asked) < retryAfter {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		request := (&http.Request{Method: http.MethodGet, URL: config, Header: http.Header{}}).WithContext(ctx)
		if reply, err := g.fetch(request, m.Target, nil, &exchange{}); err == nil {
			if server, ok := mirrors.CrateServer(reply.Body); ok {
				known.rule = m.RuleFor(server)
			}
			known.answered = reply.StatusCode < http.StatusInternalServerError
			_ = reply.Body.Close()
		}
		known.asked = time.Now()
		g.granting.Lock()
		defer g.granting.Unlock()
		if g.crateServers == nil {
			g.crateServers = map[string]crateServer{}
		}
		g.crateServers[m.URL.String()] = known
		g.enforce()
		return
	}
}

// withCrateServers puts the rules for the known servers of crates before the others, which so override them.
func (g *Gateway) withCrateServers(access Access) Access {
	for _, m := range access.Mirrors {
		if rule := g.crateServers[m.URL.String()].rule; rule != (policy.Rule{}) {
			access.Policy.Rules = policy.Merge([]policy.Rule{rule}, access.Policy.Rules)
		}
	}
	return access
}
