package vmtest

import (
	"context"
	"log"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/test/rig"
)

var bench *rig.Rig

func TestMain(m *testing.M) {
	var err error
	if bench, err = rig.New(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer bench.Close()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v\n%s", err, hint.Detail(err))
	}
}

func newConfig(t *testing.T) machine.Config {
	t.Helper()
	c, err := bench.Machine(t.TempDir())
	must(t, err)
	c.BootTimeout = 10 * time.Minute
	return c
}

// guest is a machine, and the connection that it is using.
type guest struct {
	*machine.Machine
	mu   sync.Mutex
	conn net.Conn
}

func boot(t *testing.T, c machine.Config) *guest {
	t.Helper()
	g := &guest{}
	var err error
	g.Machine, err = machine.Boot(t.Context(), tap{guest: g}, c)
	must(t, err)
	t.Cleanup(g.Kill)
	return g
}

// sh runs a script as root and returns its output.
func (g *guest) sh(t *testing.T, script string) string {
	t.Helper()
	var out strings.Builder
	must(t, g.Script(t.Context(), script, &out))
	return strings.TrimSpace(out.String())
}

func (g *guest) expect(t *testing.T, script, want string) {
	t.Helper()
	if got := g.sh(t, script); got != want {
		t.Errorf("%s\ngot  %q\nwant %q", script, got, want)
	}
}

// cut drops the connection under the link.
func (g *guest) cut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.conn.Close()
}

// tap is the driver under test, noting each connection that its VM makes.
type tap struct {
	vm.VM
	guest *guest
}

func (t tap) Start(ctx context.Context, spec vm.Spec) (_ vm.VM, err error) {
	if t.VM, err = bench.Driver.Start(ctx, spec); err != nil {
		return nil, err
	}
	return t, nil
}

func (t tap) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := t.VM.Dial(ctx)
	if err == nil {
		t.guest.mu.Lock()
		defer t.guest.mu.Unlock()
		t.guest.conn = conn
	}
	return conn, err
}

// eventually waits for something that has no event to wait for.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that", what)
		}
	}
}
