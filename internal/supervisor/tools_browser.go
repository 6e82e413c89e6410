package supervisor

import (
	"context"
	"net"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/browser"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// browsers runs the VMs of the guest's browser leases. They are children of this process, so they end with it.
type browsers struct {
	leases          browser.Leases
	browser, secret *tools.Namespace
}

func (b *browsers) init(s *supervisor) {
	b.leases.Home.Secrets = secrets.Store{Home: string(s.dir.Home()), Env: s.host.Env}
	b.leases.Sandbox, b.leases.Log = s.launch.Record.Name, s.log
	b.leases.Shared = s.guestSecrets
	b.leases.Start = func(ctx context.Context, slot *browser.Slot) (browser.Machine, error) {
		m, err := s.host.StartBrowser(ctx, s.launch.Record, slot.Dir(), s.launch.Cold)
		if err != nil {
			return nil, err
		}
		// The authority only signs refusals here, and the browser does not trust it.
		return connectBrowser(m, &gateway.Gateway{
			Host: s.gateway.Host, Authority: s.gateway.Authority, Log: s.gateway.Log, Lease: slot.ID, Cure: browser.Cure, Busy: func(int) {},
		}), nil
	}
	b.browser, b.secret = b.leases.Namespaces()
}

// grants puts g in force. Without one, the broker closes the namespace, and so the leases.
func (b *browsers) grants(g *spec.Browser) []tools.Grant {
	if g == nil {
		// Closing alone would save their identities, which they may no longer write.
		b.leases.Grant(spec.Browser{Policy: policy.Policy{Mode: policy.None}})
		return nil
	}
	b.leases.Grant(*g)
	return []tools.Grant{{Namespace: b.browser, ToolRules: browser.Limits(*g)}, {Namespace: b.secret, ToolRules: browser.Limits(*g)}}
}

// browserVM is a browser.Machine.
type browserVM struct {
	net.Conn
	*gateway.Gateway
	machine *machine.Machine
	stop    context.CancelFunc
}

// connectBrowser gives m the gateway g, and joins its Chromium.
func connectBrowser(m *machine.Machine, g *gateway.Gateway) *browserVM {
	ctx, stop := context.WithCancel(context.Background())
	b := &browserVM{wire.JoinResident(m.Open, boot.ChromiumCommand(true)), g, m, stop}
	b.Allow(policy.Policy{Mode: policy.None})
	go carryPackets(ctx, m.Open, g)
	go func() { _ = m.KeepClock(ctx) }()
	go func() {
		select {
		case <-m.Done():
		case <-m.Lost():
		}
		_ = b.Close()
	}()
	return b
}

func (b *browserVM) Allow(p policy.Policy) { b.Grant(gateway.Access{Policy: p}) }

func (b *browserVM) Close() error {
	b.stop()
	b.machine.Kill()
	return b.Conn.Close()
}
