package sshd

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// exitFailure is the status of ssh when the fault is not the command's.
const exitFailure = 255

// session is a channel that runs one command (RFC 4254, section 6).
type session struct {
	*server
	channel ssh.Channel
	command wire.Command
	started bool
	signals chan syscall.Signal
	resizes chan wire.WindowSize
}

func (s *server) session(ctx context.Context, c ssh.NewChannel) {
	channel, requests, err := c.Accept()
	if err != nil {
		return
	}
	// The requests end when the client closes the channel, and so does the command.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n := &session{
		server: s, channel: channel, command: wire.Command{User: s.conn.User(), LocalTime: s.client.LocalTime},
		signals: make(chan syscall.Signal, 8), resizes: make(chan wire.WindowSize, 1),
	}
	for r := range requests {
		wasStarted := n.started
		_ = r.Reply(n.control(r) || !wasStarted && n.prepare(r), nil)
		if n.started && !wasStarted {
			go n.run(ctx)
		}
	}
}

// prepare handles the requests that come before a command starts. It refuses ssh-agent and X11
// forwarding, which would hand the guest the user's keys or screen.
func (n *session) prepare(r *ssh.Request) bool {
	var text struct{ Value string }
	switch r.Type {
	case "env":
		var env struct{ Name, Value string }
		if ssh.Unmarshal(r.Payload, &env) != nil {
			return false
		}
		n.command.Env = append(n.command.Env, env.Name+"="+env.Value)
		return true
	case "pty-req":
		var pty struct {
			Type                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}
		if ssh.Unmarshal(r.Payload, &pty) != nil {
			return false
		}
		n.command.Terminal = &wire.Terminal{Type: pty.Type, Size: windowSize(pty.Rows, pty.Columns)}
		n.command.Env = slices.Concat(n.client.TerminalEnv, n.command.Env)
		return true
	case "shell":
		n.started = true
	case "exec":
		n.started = ssh.Unmarshal(r.Payload, &text) == nil
		n.command.Args = []string{n.account.Shell, "-c", text.Value}
	case "subsystem":
		n.started = ssh.Unmarshal(r.Payload, &text) == nil && text.Value == "sftp"
		n.command.Args = n.account.SFTP
	}
	if !n.started {
		n.command.Args = nil
	} else if r.Type != "shell" || n.command.Terminal == nil {
		// An interactive shell starts in the project, but scp, rsync and editors expect the home.
		n.command.Dir = wire.String(n.account.Home)
	}
	return n.started
}

// control handles the requests for a running command. It never waits for the guest, since that
// would hold up every channel.
func (n *session) control(r *ssh.Request) bool {
	switch r.Type {
	case "window-change":
		var size struct{ Columns, Rows, Width, Height uint32 }
		if ssh.Unmarshal(r.Payload, &size) != nil {
			return false
		}
		select {
		case <-n.resizes: // only the latest matters
		default:
		}
		n.resizes <- windowSize(size.Rows, size.Columns)
		return true
	case "signal":
		var signal struct{ Name string }
		if ssh.Unmarshal(r.Payload, &signal) != nil || unix.SignalNum("SIG"+signal.Name) == 0 {
			return false
		}
		select {
		case n.signals <- unix.SignalNum("SIG" + signal.Name):
			return true
		default:
		}
	case "eow@openssh.com":
		// The client's output is closed, as in `ssh HOST yes | head -1`.
		_ = n.channel.Close()
		return true
	}
	return false
}

func windowSize(rows, columns uint32) wire.WindowSize {
	return wire.WindowSize{Rows: uint16(min(rows, math.MaxUint16)), Columns: uint16(min(columns, math.MaxUint16))}
}

func (n *session) run(ctx context.Context) {
	defer n.channel.Close()
	exit, err := wire.Run(ctx, n.guest, n.command, wire.Streams{
		Stdin: n.channel, Stdout: n.channel, Stderr: n.channel.Stderr(), Signals: n.signals, Resizes: n.resizes,
	})
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		exit = wire.Exit{Status: exitFailure, Problem: err.Error()}
	}
	if exit.OutOfMemory {
		exit.Problem = "the sandbox ran out of memory, and a process was killed; `sandbox up --ram SIZE --restart` gives it more"
	}
	if exit.Problem != "" {
		_, _ = fmt.Fprintf(n.channel.Stderr(), "sandbox: %s\r\n", ui.Clean(exit.Problem))
	}
	_ = n.channel.CloseWrite()
	_, _ = n.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(exit.Status)}))
}
