package guest

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/sandbox/sandbox/internal/guest/envd"
	"github.com/sandbox/sandbox/internal/guest/interpreter"
	"github.com/sandbox/sandbox/internal/wire"
)

func (g *initState) offerE2B(services wire.Mux) {
	addUser := sync.OnceValue(addE2BUser)
	commands := sync.OnceValue(func() *envd.Server { return envd.New(envdMachine{g}) })
	code := sync.OnceValue(func() *interpreter.Server { return interpreter.New(envdMachine{g}) })
	wire.E2B.Handle(services, func(s *wire.Stream, port uint16) (wire.None, error) {
		serve := commands().Serve
		if port != wire.EnvdPort {
			server, err := dialOwn(port)
			if err == nil {
				return wire.None{}, joinPort(s, server)
			}
			if port != wire.InterpreterPort {
				return wire.None{}, err
			}
			serve = func(conn net.Conn) { code().Serve(conn, s.IsCut) }
		}
		if err := addUser(); err != nil {
			return wire.None{}, err
		}
		conn, err := s.Accept()
		if err != nil {
			return wire.None{}, err
		}
		serve(conn)
		return wire.None{}, conn.Close()
	})
}

func joinPort(s *wire.Stream, server net.Conn) error {
	defer server.Close()
	conn, err := s.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(server, conn)
		_ = server.Close()
	}()
	_, err = io.Copy(conn, server)
	return err
}

// addE2BUser gives the guest's user the name and the home that programs for E2B expect. It comes first, so that it names the UID.
func addE2BUser() error {
	const name, home = wire.E2BUser, "/home/" + wire.E2BUser
	if _, missing := lookUp(name); missing == nil {
		return nil
	}
	shell := "/bin/bash"
	if _, missing := os.Stat(shell); missing != nil {
		shell = "/bin/sh"
	}
	before := func(line string) func(string) string {
		return func(old string) string {
			first, rest, _ := strings.Cut(old, "\n") // root
			return first + "\n" + line + "\n" + rest
		}
	}
	err := errors.Join(os.MkdirAll(home, 0o755), os.Chown(home, 1000, 1000), rewrite("/etc/group", before(name+":x:1000:")))
	if _, missing := os.Stat("/etc/sudoers.d"); missing == nil {
		err = errors.Join(err, os.WriteFile("/etc/sudoers.d/"+name, []byte(name+" ALL=(ALL:ALL) NOPASSWD: ALL\n"), 0o440))
	}
	_ = rewrite("/etc/profile", spareProfileItsPrograms) // an image need not have one
	// The * stands for no password, and spares the account a line in /etc/shadow.
	return errors.Join(err, rewrite("/etc/passwd", before(name+":*:1000:1000::"+home+":"+shell)))
}

// spareProfileItsPrograms has the shell do what Debian's /etc/profile starts two programs for. The SDKs
// run every command in a login shell, and those two would take as long as the rest of it.
func spareProfileItsPrograms(profile string) string {
	quick := strings.NewReplacer(
		`"$(id -u)"`, `"${EUID:-$(id -u)}"`,
		`$(run-parts --list --regex '^[a-zA-Z0-9_][a-zA-Z0-9._-]*\.sh$' /etc/profile.d)`, `/etc/profile.d/*.sh`,
	).Replace(profile)
	// At the same length, a crash leaves the one or the other.
	return quick + strings.Repeat(" ", max(0, len(profile)-len(quick)))
}

// envdMachine runs envd's commands as any others, in the process table.
type envdMachine struct{ g *initState }

func (m envdMachine) LookUp(user string) (envd.Account, error) {
	m.g.folders.refresh()
	who, err := lookUp(user)
	return envd.Account{Home: who.home, UID: int(who.credential.Uid), GID: int(who.credential.Gid)}, err
}

func (m envdMachine) Environment(user string) []string {
	who, _ := lookUp(user)
	return environment(who, wire.Command{Env: m.g.variables()})
}

func (m envdMachine) Start(cmd wire.Command) (envd.Process, error) {
	p, err := m.g.start(cmd)
	if err != nil {
		return nil, err
	}
	return envdProcess{m.g, p, m.g.processes.add(p)}, nil
}

type envdProcess struct {
	g *initState
	p *process
	j *job
}

func (e envdProcess) PID() int                    { return e.p.pid }
func (e envdProcess) Signal(sig syscall.Signal)   { e.j.signal(sig) }
func (e envdProcess) Type(data []byte) error      { return e.p.typeIn(data) }
func (e envdProcess) EndInput()                   { e.p.endInput(false) }
func (e envdProcess) Resize(size wire.WindowSize) { e.p.resize(size) }

func (e envdProcess) Wait(output func(wire.Kind, []byte)) wire.Exit {
	e.g.supervise(e.p, e.j, func(kind wire.Kind, frame wire.Frame, n int) error {
		output(kind, frame.Payload()[:n])
		return nil
	})
	return e.j.exit
}
