package hostile

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/link"
)

// guest stands in for the agent of every VM that is started below a directory.
// It is well-behaved but for the calls that it has been armed for.
type guest struct {
	// memoryCap is what it tries to make a process of the host's exceed.
	memoryCap int64

	mu      sync.Mutex
	armed   map[string]func(*call)
	owners  []int // the processes that have started a VM
	current *machine
}

// machine is the layers of one VM's connection, lowest first.
type machine struct {
	console *os.File
	port    net.Conn
	link    *link.Link
	mux     *yamux.Session
}

// arm has the next call of the service answered by attack.
func (g *guest) arm(service string, attack func(*call)) (over <-chan struct{}) {
	done := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed[service] = func(c *call) {
		defer close(done)
		attack(c)
	}
	return done
}

func (g *guest) machine() *machine {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

func (g *guest) started() []int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.owners)
}

func (g *guest) watch(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		for _, pattern := range []string{"home/sandboxes/*/vm", "home/browser/leases/*/vm", "cache/building/*/scratch/vm"} {
			found, _ := filepath.Glob(filepath.Join(dir, pattern, "stand-in.sock"))
			for _, socket := range found {
				if vmm, err := unixsock.Dial(ctx, socket); err == nil {
					go g.inhabit(vmm.(*net.UnixConn))
				}
			}
		}
	}
}

// inhabit takes the descriptors of a stand-in for a VMM, and serves until that ends.
func (g *guest) inhabit(vmm *net.UnixConn) {
	defer vmm.Close()
	owner, rights := make([]byte, 16), make([]byte, 64)
	n, size, _, _, _ := vmm.ReadMsgUnix(owner, rights)
	messages, _ := syscall.ParseSocketControlMessage(rights[:max(size, 0)])
	if len(messages) == 0 {
		return
	}
	fds, _ := syscall.ParseUnixRights(&messages[0])
	socket, console := os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "console")
	defer socket.Close()
	defer console.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return
	}
	defer listener.Close()
	pid, _ := strconv.Atoi(string(owner[:n]))
	g.mu.Lock()
	g.owners = append(g.owners, pid)
	g.mu.Unlock()

	ctx, powerOff := context.WithCancel(context.Background())
	defer powerOff()
	go g.serve(ctx, listener, &machine{console: console})
	_, _ = io.Copy(io.Discard, vmm)
}

func (g *guest) serve(ctx context.Context, listener net.Listener, m *machine) {
	var err error
	m.link, err = link.Listen(wire.Version, func() (io.ReadWriteCloser, error) {
		port, err := listener.Accept()
		if err == nil {
			context.AfterFunc(ctx, func() { _ = port.Close() })
			if m.port == nil {
				m.port = port
			}
		}
		return port, err
	}).Accept()
	if err != nil {
		return
	}
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.LogOutput, config.ConnectionWriteTimeout = false, io.Discard, patience
	if m.mux, err = yamux.Server(m.link, config); err != nil {
		return
	}
	defer m.mux.Close()
	g.mu.Lock()
	g.current = m
	g.mu.Unlock()
	for {
		conn, err := m.mux.Accept()
		if err != nil {
			return
		}
		go g.answer(conn)
	}
}

func (g *guest) answer(conn net.Conn) {
	defer conn.Close()
	var request struct {
		Service string
		Body    json.RawMessage
	}
	if payload, err := readPayload(conn); err != nil || json.Unmarshal(payload, &request) != nil {
		return
	}
	c := &call{Conn: conn, frames: make(chan []byte, 64), hungUp: make(chan struct{}), memoryCap: g.memoryCap}
	go c.listen()
	g.mu.Lock()
	attack := g.armed[request.Service]
	delete(g.armed, request.Service)
	g.mu.Unlock()
	if attack == nil {
		behave(request.Service, request.Body, c)
		return
	}
	attack(c)
	// To hang up at once would often end the call before the host had read any of it.
	select {
	case <-c.hungUp:
	case <-time.After(stall):
	}
}

// behave is the least that satisfies the host.
func behave(service string, request []byte, c *call) {
	hasRepo := bytes.Contains(request, []byte(`"host_head"`))
	switch service {
	case wire.Packets.Name, wire.AcceptTool.Name, wire.WatchMemory.Name, wire.AwaitAgent.Name:
		<-c.hungUp
	case wire.ShareFolder.Name:
		c.send(wire.Data, fileRequest(wire.OpMounted, ".", ""))
		<-c.hungUp
	case wire.Login.Name, wire.TunnelListen.Name:
		c.send(wire.Data, []byte(`{"shell": "/bin/sh", "port": 1}`))
		<-c.hungUp
	case wire.Collect.Name:
		c.send(wire.End, nil)
	case wire.Push.Name:
		answer := <-c.frames // it has none of the paths
		if hasRepo {
			answer = append(answer, "\x04\x00\x00\x00[{}]"...)
		}
		c.send(wire.Data, append(answer, list()...)) // and nothing fails
	case wire.HashFiles.Name:
		c.send(wire.Data, list())
	case wire.Survey.Name:
		if c.send(wire.Data, list()); hasRepo { // with a commit of its own, so that `sync` asks for a merge
			c.reply(`{"standings": [{"present": true, "commit": "` + strings.Repeat("1", 40) + `"}]}`)
		}
	}
	c.reply("null")
	<-c.hungUp
}

// stall is how long the stand-in waits for a host that may itself be waiting.
const stall = 2 * time.Second

// The kinds of frame that package wire keeps to itself.
const kindReply, kindFailure wire.Kind = 2, 3

// call is the guest's end of one call, on which it may write anything.
type call struct {
	net.Conn
	frames    chan []byte // the first payloads that the host has sent
	hungUp    chan struct{}
	memoryCap int64
}

func (c *call) listen() {
	defer close(c.hungUp)
	defer close(c.frames)
	for {
		payload, err := readPayload(c)
		if err != nil {
			return
		}
		select {
		case c.frames <- payload:
		default:
		}
	}
}

func readPayload(r io.Reader) ([]byte, error) {
	header := make([]byte, 5)
	_, err := io.ReadFull(r, header)
	payload := make([]byte, binary.BigEndian.Uint32(header[1:]))
	_, rest := io.ReadFull(r, payload)
	return payload, errors.Join(err, rest)
}

func header(kind wire.Kind, size uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(kind)}, size)
}

func frame(kind wire.Kind, payload []byte) []byte {
	return append(header(kind, uint32(len(payload))), payload...)
}

// write reports whether the host still takes what it is sent. One that has
// stopped reading is within its rights.
func (c *call) write(data []byte) bool {
	select {
	case <-c.hungUp:
		return false
	default:
	}
	_ = c.SetWriteDeadline(time.Now().Add(stall))
	_, err := c.Write(data)
	return err == nil
}

func (c *call) send(kind wire.Kind, payload []byte) { c.write(frame(kind, payload)) }
func (c *call) reply(text string)                   { c.send(kindReply, []byte(text)) }

// flood is as good as endless: it repeats data until the host has had enough, or more than it may keep.
func (c *call) flood(data []byte) {
	for sent := int64(0); sent < c.memoryCap && c.write(data); {
		sent += int64(len(data))
	}
}
