package secrets

import (
	"bufio"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/zalando/go-keyring"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// session makes the test's environment that of a desktop whose bus, if there is
// one, is at the path returned.
func session(t *testing.T) string {
	dir := expect.Must(os.MkdirTemp("", "bus")) //nolint:usetesting // the path of a socket must be short
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for name, value := range map[string]string{keyringSwitch: "", busVariable: "", "XDG_RUNTIME_DIR": dir, "HOME": dir} {
		t.Setenv(name, value)
	}
	return filepath.Join(dir, "bus")
}

func daemon(t *testing.T, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	expect.OK(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

// startBus starts a bus that can start no service, and so show no prompt.
func startBus(t *testing.T) (address string) {
	memorytest.Need(t, "dbus-daemon")
	socket := session(t)
	address = "unix:path=" + socket
	expect.OK(t, os.WriteFile(socket+".conf", []byte(`<busconfig><type>session</type><listen>`+address+`</listen>
		<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`), 0o600))
	cmd := exec.Command("dbus-daemon", "--nofork", "--print-address", "--config-file", socket+".conf")
	ready := bufio.NewReader(expect.Must(cmd.StdoutPipe()))
	daemon(t, cmd)
	expect.Must(ready.ReadString('\n'))
	return address
}

// startKeyring starts an unlocked gnome-keyring, and returns how to lock it.
func startKeyring(t *testing.T) (lock func()) {
	memorytest.Need(t, "gnome-keyring-daemon")
	address := startBus(t)
	cmd := exec.Command("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	cmd.Env, cmd.Stdin = append(os.Environ(), busVariable+"="+address), strings.NewReader("made-up")
	daemon(t, cmd)
	for deadline := time.Now().Add(time.Minute); newStore(t).probeKeyring(t.Context(), passive) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gnome-keyring did not start")
		}
	}
	// go-keyring shares this connection, which must not outlive its bus.
	bus := expect.Must(dbus.SessionBus())
	t.Cleanup(func() { _ = bus.Close() })
	return func() {
		expect.OK(t, bus.Object("org.freedesktop.secrets", "/org/freedesktop/secrets").
			Call("org.freedesktop.Secret.Service.Lock", 0, []dbus.ObjectPath{"/org/freedesktop/secrets/collection/login"}).Err)
	}
}

func wantNoKeyFile(t *testing.T, s Store) {
	t.Helper()
	_, err := os.Stat(s.keyFile())
	expect.Is(t, err, fs.ErrNotExist)
}

func TestTheKeyStaysInTheKeyring(t *testing.T) {
	startKeyring(t)
	s := newStore(t)
	expect.OK(t, set(t, s, "A", "one"))
	wantValue(t, s, "A", "one")
	expect.Contains(t, expect.Must(s.Examine(t.Context())), "in the OS keyring")

	t.Run("from a session without it", func(t *testing.T) {
		session(t)
		s := Store{s.Home, config.ProcessEnv()}
		_, err := s.Value(t.Context(), "A")
		expect.Is(t, err, errNoKeyring)
		expect.Is(t, set(t, s, "B", "two"), errNoKeyring)
		expect.Equal(t, expect.Must(s.Get("A")).Hosts, hosts)
	})
	wantValue(t, s, "A", "one")

	expect.OK(t, keyring.Delete(keyringService, expect.Must(s.read()).Key.Recipient))
	expect.Error(t, set(t, s, "B", "two"), "no longer in the keyring")
	wantNoKeyFile(t, s)
}

func TestALockedKeyring(t *testing.T) {
	lock := startKeyring(t)
	s := newStore(t)
	expect.OK(t, set(t, s, "A", "one"))
	s.Env.Vars = append(s.Env.Vars, "SET=from-env")
	expect.Must(s.Set(t.Context(), Entry{Name: "B", Hosts: hosts, Source: FromEnv, Variable: "SET"}, ""))
	lock()

	known, err := s.Known(t.Context())
	expect.Is(t, err, errLocked)
	expect.Equal(t, known, map[string]string{"B": "from-env"})
	_, err = s.Examine(t.Context())
	expect.Is(t, err, errLocked)
	_, err = s.Value(t.Context(), "A")
	expect.Is(t, err, errLocked)

	fresh := newStore(t)
	expect.Is(t, set(t, fresh, "A", "one"), errLocked)
	wantNoKeyFile(t, fresh)
	t.Setenv(keyringSwitch, "off")
	fresh.Env = config.ProcessEnv()
	expect.OK(t, set(t, fresh, "A", "one"))
}

func TestWithoutAKeyringTheKeyIsInAFile(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T){
		"no bus":     func(t *testing.T) { session(t) },
		"autolaunch": func(t *testing.T) { session(t); t.Setenv(busVariable, "autolaunch:") },
		"stale bus":  func(t *testing.T) { t.Setenv(busVariable, "unix:path="+session(t)) },
		"no service": func(t *testing.T) { startBus(t) },
	} {
		t.Run(name, func(t *testing.T) {
			prepare(t)
			bin := t.TempDir()
			expect.OK(t, os.WriteFile(filepath.Join(bin, "dbus-launch"), []byte("#!/bin/sh\n: >\"$0.ran\"\n"), 0o700))
			t.Setenv("PATH", bin)
			s := newStore(t)
			expect.OK(t, set(t, s, "A", "one"))
			expect.Contains(t, expect.Must(s.Examine(t.Context())), s.keyFile())
			expect.Equal(t, len(expect.Tree(t, bin)), 1)
		})
	}
}

func TestASilentBusIsGivenUp(t *testing.T) {
	listener := expect.Must(net.Listen("unix", session(t)))
	defer listener.Close()
	s := newStore(t)
	expect.Is(t, set(t, s, "A", "one"), errNoAnswer)
	wantNoKeyFile(t, s)
}
