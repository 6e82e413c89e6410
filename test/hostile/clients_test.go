package hostile

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/unixsock"
)

// A trigger makes the host call a service. over is closed when the attack has ended.
type trigger func(w *world, over <-chan struct{})

func cli(args ...string) trigger { return func(w *world, _ <-chan struct{}) { w.run(args...) } }

// converse runs a command whose standard streams are conn, until talk returns.
func (w *world) converse(talk func(conn net.Conn), args ...string) {
	ours, theirs, err := unixsock.Pair()
	expect.OK(w, err)
	c := w.command(args...)
	c.Stdin, c.Stdout = theirs, theirs
	expect.OK(w, c.Start())
	_ = theirs.Close()
	talk(ours)
	_ = ours.Close()
	_ = c.wait()
}

func mcpTool(name, arguments string) trigger {
	return func(w *world, _ <-chan struct{}) {
		w.converse(func(conn net.Conn) {
			_, _ = fmt.Fprintf(conn, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":%s}}
`, name, arguments)
			for replies := bufio.NewReader(conn); ; {
				line, err := replies.ReadString('\n')
				if expect.OK(w, err); strings.Contains(line, `"id":2,`) {
					return
				}
			}
		}, "mcp")
	}
}

func overSSH(use func(*ssh.Client)) trigger {
	return func(w *world, over <-chan struct{}) {
		w.converse(func(conn net.Conn) {
			config := &ssh.ClientConfig{User: "agent", HostKeyCallback: ssh.InsecureIgnoreHostKey()}
			c, channels, requests, err := ssh.NewClientConn(conn, "box", config)
			if err == nil {
				go use(ssh.NewClient(c, channels, requests))
			}
			w.await("SSH's call", over)
		}, "ssh", "--stdio", "box")
	}
}

// The addresses of both tunnels are the guest's, so nothing on this machine is dialled.
func sshDial(c *ssh.Client) {
	if conn, err := c.Dial("tcp", "127.0.0.1:1"); err == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

func sshListen(c *ssh.Client) {
	if listener, err := c.Listen("tcp", "127.0.0.1:1"); err == nil {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
}

func publishedPort(w *world, over <-chan struct{}) {
	var ports []struct {
		Port int `json:"host_port"`
	}
	expect.OK(w, json.Unmarshal([]byte(w.sandbox("port", "ls", "--json")), &ports))
	// The reset can be so quick that it fails the dial.
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", ports[0].Port)); err == nil {
		defer conn.Close()
		go func() { _, _ = io.Copy(io.Discard, conn) }()
	}
	w.await("the port's call", over)
}

// startServer gives `sandbox serve` a sandbox of its own, as an earlier server would have left it.
func startServer(w *world) {
	expect.Files{
		"home/serve/endpoint.json":    `{"version": 1, "key": "made-up"}`,
		"home/serve/sandboxes/a.json": `{"version": 1, "id": "a", "phase": "running", "token": "made-up", "ends": "2100-01-01T00:00:00Z"}`,
	}.Write(w, w.dir)
	w.sandbox("up", "e2b-a", "--cold")
	server := w.command("serve", "--listen", "127.0.0.1:0")
	expect.OK(w, server.Start())
	w.Cleanup(func() {
		expect.OK(w, server.Process.Signal(os.Interrupt))
		expect.OK(w, server.wait())
		w.sandbox("rm", "-f", "e2b-a")
	})
	for serverAddress(w) == "" {
		time.Sleep(50 * time.Millisecond)
	}
}

func serverAddress(w *world) string {
	var endpoint struct{ Address string }
	expect.OK(w, json.Unmarshal(expect.Must(os.ReadFile(w.path("home/serve/endpoint.json"))), &endpoint))
	return endpoint.Address
}

func askServer(w *world, over <-chan struct{}) {
	w.sandbox("up", "e2b-a", "--cold")
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	request := expect.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+serverAddress(w)+"/sandboxes/a/metrics", nil))
	request.Header.Set("X-Api-Key", "made-up")
	go func() {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			_ = reply.Body.Close()
		}
	}()
	w.await("the server's call", over)
}

func viewer(w *world, over <-chan struct{}) {
	link := expect.Must(url.Parse(strings.TrimSpace(w.sandbox("desktop", "open", "--print"))))
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"http://" + link.Host}}}
	conn, _, err := websocket.Dial(w.Context(), link.JoinPath("socket").String(), options) //nolint:bodyclose // the library does
	expect.OK(w, err)
	defer conn.CloseNow() //nolint:errcheck // the host may have been first
	go func() { _, _ = io.Copy(io.Discard, websocket.NetConn(w.Context(), conn, websocket.MessageBinary)) }()
	w.await("the viewer's call", over)
}

func buildImage(w *world, _ <-chan struct{}) {
	// Another recipe each time, or the last image would do.
	expect.OK(w, os.WriteFile(w.path("build/sandbox.toml"), fmt.Appendf(nil, `setup = ["true %d"]`, len(w.guest.started())), 0o600))
	c := w.command("image", "build", "--trust")
	c.Dir = w.path("build")
	expect.OK(w, c.Start())
	w.Logf("image build: %v: %.300q", c.wait(), &c.stderr)
}
