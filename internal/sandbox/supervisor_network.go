package sandbox

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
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

var (
	grantService   = wire.Service[grant, wire.None]{Name: "grant"}
	renewService   = wire.Service[spec.Secret, wire.None]{Name: "renew"}
	networkService = wire.Service[wire.None, NetworkStatus]{Name: "network status"}
	denialsService = wire.Service[time.Time, []gateway.Entry]{Name: "denials"}
)

// guestNetwork is a supervisor's part in its guest's network.
type guestNetwork struct {
	name         string
	guest        wire.Opener
	imageMirrors mirrors.Set
	gateway      gateway.Gateway
	ports        ports.Publisher
	told         atomic.Pointer[wire.NetworkRequest]

	mu     sync.Mutex
	grant  grant
	issuer *secrets.Issuer
}

// authority is copied to a fork, whose processes trust it already.
func (d dir) authority() string { return d.file("authority.pem") }

// openPorts comes before the VM, so that a port which is taken costs nothing.
func (s *supervisor) openPorts(ctx context.Context, g *grant) error {
	if g == nil {
		return nil
	}
	s.dir.relieveDoorman(ctx, &s.network.ports)
	return s.network.ports.Set(values(g.Network.Ports))
}

func portHint(err error) error {
	return hint.With(err, "free it, or choose another, as in 8080:3000; `sandbox port rm` forgets one")
}

// attachNetwork gives the guest its network. Without a grant, that reaches nothing.
func (s *supervisor) attachNetwork(ctx context.Context, guest wire.Opener, g *grant) (err error) {
	n := &s.network
	if g == nil {
		g = &grant{Network: Network{Mode: policy.None}}
	}
	n.name, n.guest = s.record.Name, guest
	if n.imageMirrors, err = images.Mirrors(s.dir.image()); err != nil {
		s.log.Printf("the image's mirrors are not allowed: %v", err)
	}
	n.gateway.Host, n.gateway.Log = gateway.ThisHost(), &logWriter{path: s.dir.netLog()}
	n.gateway.Cure, n.gateway.Busy = s.record.cure, s.activity.add
	if n.gateway.Authority, err = gateway.LoadAuthority(s.dir.authority()); err != nil {
		return err
	}
	if err := n.apply(ctx, *g); err != nil {
		return err
	}
	if err := n.tellGuest(ctx, g.Harness); err != nil {
		return err
	}
	go func() {
		// The guest's processes may want it until their very end.
		_, _ = wire.Packets.Converse(context.WithoutCancel(ctx), guest, wire.None{}, func(s *wire.Stream) (wire.None, error) {
			return wire.None{}, n.gateway.Serve(s)
		})
	}()
	return nil
}

// cure returns the command that would lift a denial.
func (r record) cure(d policy.Denial) string {
	var flags string
	if d.Mode != "" {
		flags += " --net " + string(d.Mode)
	}
	if d.Allow != "" {
		flags += " --allow " + d.Allow
	}
	switch {
	case r.SignIn:
		return "sandbox browser login IDENTITY" + flags
	case r.Throwaway:
		return "sandbox run" + flags + " -- ..."
	case d.Mode != "":
		return "sandbox up " + r.Name + flags
	default:
		return fmt.Sprintf("sandbox net allow -n %s %s", r.Name, d.Allow)
	}
}

// apply puts g in force, with the secrets that it lacks as they were.
func (n *guestNetwork) apply(ctx context.Context, g grant) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	issuer := n.issuer
	if role := g.Network.role(); role == (spec.Role{}) {
		issuer = nil
	} else if role != n.grant.Network.role() {
		if issuer, err = secrets.NewIssuer(ctx, role, n.name); err != nil {
			return err
		}
	}
	if err := n.ports.Set(values(g.Network.Ports)); err != nil {
		return portHint(err)
	}
	n.grant.Network, n.grant.Mirrors, n.issuer = g.Network, g.Mirrors.Over(n.imageMirrors), issuer
	n.enforce(g.Secrets...)
	return nil
}

// tellGuest sends what commands need to use the grant, unless the guest has that already.
func (n *guestNetwork) tellGuest(ctx context.Context, harness *wire.Furnishing) error {
	if harness != nil {
		if _, err := wire.Furnish.Call(ctx, n.guest, *harness); err != nil {
			return err
		}
	}
	req := n.request()
	if told := n.told.Load(); told != nil && reflect.DeepEqual(*told, req) {
		return nil
	}
	err := gateway.Configure(ctx, n.guest, req)
	if err == nil {
		n.told.Store(&req)
	}
	return err
}

func (n *guestNetwork) request() wire.NetworkRequest {
	n.mu.Lock()
	defer n.mu.Unlock()
	req := wire.NetworkRequest{Env: n.grant.Mirrors.Env(), Authority: n.gateway.Authority.PEM(), Credentials: n.issuer != nil}
	for _, name := range values(n.grant.Network.Secrets) {
		req.Env = append(req.Env, name+"="+gateway.Placeholder(name))
	}
	if n.issuer != nil {
		req.Env = append(append(req.Env, n.issuer.Env()...), fmt.Sprintf("AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:%d/", wire.CredentialsPort))
	}
	return req
}

// enforce tells the gateway, after replacing the secrets that are fresh. One
// without a value is taken away. The caller holds n.mu.
func (n *guestNetwork) enforce(fresh ...spec.Secret) {
	known := slices.Concat(fresh, n.grant.Secrets)
	n.grant.Secrets = nil
	for _, name := range values(n.grant.Network.Secrets) {
		if at := slices.IndexFunc(known, func(s spec.Secret) bool { return s.Name == name }); at >= 0 && known[at].Value != "" {
			n.grant.Secrets = append(n.grant.Secrets, known[at])
		}
	}
	var credentials http.Handler
	if n.issuer != nil {
		credentials = n.issuer
	}
	n.gateway.Grant(gateway.Access{Policy: n.grant.policy(), Secrets: n.grant.Secrets, Credentials: credentials})
}

func (n *guestNetwork) secretValues() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	byName := map[string]string{}
	for _, secret := range n.grant.Secrets {
		byName[secret.Name] = secret.Value
	}
	return byName
}

func (n *guestNetwork) secrets() []spec.Secret {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.grant.Secrets
}

// offer passes on to t what concerns the tools too.
func (n *guestNetwork) offer(ctx context.Context, services wire.Mux, t *guestTools) {
	grantService.Handle(services, func(_ *wire.Stream, g grant) (wire.None, error) {
		if err := n.apply(ctx, g); err != nil {
			return wire.None{}, err
		}
		t.apply(g.Tools)
		// It is in force, and must be recorded, even if the guest will not listen.
		ctx, cancel := context.WithTimeout(ctx, killPatience)
		defer cancel()
		_ = n.tellGuest(ctx, g.Harness)
		if g.Tools != nil {
			t.attach(ctx)
		}
		return wire.None{}, nil
	})
	renewService.Handle(services, func(_ *wire.Stream, secret spec.Secret) (wire.None, error) {
		n.mu.Lock()
		n.enforce(secret)
		n.mu.Unlock()
		t.apply(nil, secret)
		return wire.None{}, nil
	})
	networkService.Handle(services, func(*wire.Stream, wire.None) (NetworkStatus, error) {
		held, forTools := slices.Sorted(maps.Keys(n.secretValues())), t.held()
		n.mu.Lock()
		defer n.mu.Unlock()
		return NetworkStatus{n.grant.policy(), n.ports.Open(), held, forTools}, nil
	})
	denialsService.Handle(services, func(_ *wire.Stream, since time.Time) ([]gateway.Entry, error) { return n.gateway.Denials(since), nil })
}
