package supervisor

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/login"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// network is the feature that connects the guest to the gateway.
type network struct {
	base
	// imageMirrors reads the image, which a sandbox without a network is spared.
	imageMirrors func() mirrors.Set
	// told is what the guest was last sent.
	told atomic.Pointer[wire.NetworkRequest]

	mu      sync.Mutex
	role    spec.Role
	issuer  *secrets.Issuer // nil without a role
	request wire.NetworkRequest
	keepers map[string]*login.Keeper // by file
}

func (n *network) Start(ctx context.Context, live control.Live, services wire.Mux) (err error) {
	s, g := n.s, &n.s.gateway
	n.imageMirrors = sync.OnceValue(func() mirrors.Set {
		set, err := images.AllMirrors(s.dir.Image(), s.host.Cache)
		if err != nil {
			s.log.Printf("the mirrors that the image reported are not allowed: %v", err)
		}
		return set
	})
	g.Host, g.Log, g.Cure, g.Busy = gateway.ThisHost(s.host.Env), &state.LogWriter{Log: s.dir.NetLog()}, n.cure, s.activity.add
	g.Ask = s.approvals().AskHost
	if g.Authority, err = gateway.LoadAuthority(s.dir.Authority()); err != nil {
		return err
	}
	if err := n.Apply(s.life, live); err != nil {
		return err
	}
	if err := n.TellGuest(ctx, live); err != nil {
		return err
	}
	// The guest's processes may want the network until their very end.
	go carryPackets(context.Background(), s.machine.Open, g)

	control.Network.Handle(services, func(*wire.Stream, wire.None) (control.NetworkStatus, error) {
		return control.NetworkStatus{Policy: g.Policy(), Ports: s.ports.Open()}, nil
	})
	control.Denials.Handle(services, func(_ *wire.Stream, since time.Time) ([]gateway.Entry, error) { return g.Denials(since), nil })
	n.watch.Lap("set up the network")
	return nil
}

// carryPackets joins a guest's interface to a gateway, until either ends or ctx does.
func carryPackets(ctx context.Context, guest wire.Opener, g *gateway.Gateway) {
	_, _ = wire.Packets.Converse(ctx, guest, wire.None{}, func(s *wire.Stream) (wire.None, error) { return wire.None{}, g.Serve(s) })
}

func (n *network) Apply(ctx context.Context, live control.Live) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	settings := live.Record.Settings.Network
	if role := settings.AWSRole(); role != n.role {
		var issuer *secrets.Issuer
		if role != (spec.Role{}) {
			if issuer, err = secrets.NewIssuer(ctx, role, live.Record.Name); err != nil {
				return err
			}
		}
		n.role, n.issuer = role, issuer
	}
	packages, isOffline := live.Mirrors, settings.Mode == policy.None
	if !isOffline {
		packages = packages.Over(n.imageMirrors()).WithRegistries(live.Record.Settings.Settings)
	}
	access := gateway.Access{Secrets: live.GuestSecrets(), Mirrors: packages.List(), Registries: spec.Values(settings.Registries)}
	allowing := live.GuestSecrets()
	if live.Login != nil {
		access.Logins, allowing = []gateway.Login{n.lend(*live.Login)}, append(allowing, live.Login.Secret())
	}
	access.Policy = control.Policy(settings, packages, allowing)
	n.request = wire.NetworkRequest{Env: append(packages.Env(), live.Record.Environment()...), Authority: n.s.gateway.Authority.PEM(), Offline: isOffline}
	// A sandbox that runs only to be looked into starts no containers.
	if boot.HasDocker(n.s.launch.Drives) && !live.IsOffline {
		n.request.Docker = &wire.DockerSetup{Env: packages.Env(), Mirrors: packages.DockerMirrors()}
		if !n.s.launch.Drives.Image.IsProfile() {
			n.request.Env = append(n.request.Env, "PATH=$PATH:/usr/local/bin") // which has the command
		}
	}
	if !isOffline {
		n.request.Files = packages.Files()
		if text := gateway.GitConfig(access.Policy, access.Secrets); text != "" {
			n.request.Files[wire.GitConfigFile] = text
		}
	}
	for _, name := range live.Record.GuestSecrets() {
		n.request.Env = append(n.request.Env, name+"="+gateway.Variable(name))
	}
	if n.issuer != nil {
		access.Credentials, n.request.Credentials = n.issuer, true
		n.request.Env = append(append(n.request.Env, n.issuer.Env()...), fmt.Sprintf("AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:%d/", wire.CredentialsPort))
	}
	n.s.gateway.Grant(access)
	return nil
}

// TellGuest sends what commands need to use the network, unless the guest has that already.
func (n *network) TellGuest(ctx context.Context, live control.Live) error {
	guest := n.s.machine.Open
	if live.Harness != nil {
		if _, err := wire.SetUpHarness.Call(ctx, guest, *live.Harness); err != nil {
			return err
		}
	}
	n.mu.Lock()
	request := n.request
	n.mu.Unlock()
	if told := n.told.Load(); told != nil && reflect.DeepEqual(*told, request) {
		return nil
	}
	err := gateway.Configure(ctx, n.s.host.Env, guest, request)
	if err == nil {
		n.told.Store(&request)
	}
	return err
}

// cure returns the command that would lift a denial.
func (n *network) cure(d policy.Denial) string {
	var flags string
	if d.Mode != "" {
		flags += " --net " + string(d.Mode)
	}
	if d.Allow != "" {
		flags += " --allow " + d.Allow
	}
	switch r := n.s.launch.Record; {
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
