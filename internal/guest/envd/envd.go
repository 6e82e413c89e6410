// Package envd answers E2B's SDKs about a sandbox's processes and files, from within init. The host
// has checked who is asking.
package envd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/sandbox/sandbox/internal/oneconn"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	maxMessage = 8 << 20
	// keepAlive is how often a silent stream shows a proxy that it is in use.
	keepAlive = 50 * time.Second
)

// Machine is what init does for a Server.
type Machine interface {
	LookUp(user string) (Account, error)
	Start(wire.Command) (Process, error)
}

// Account is a user of the guest.
type Account struct {
	Home     string
	UID, GID int
}

// Process is a command that has started.
type Process interface {
	PID() int
	// Wait must be called once. It hands on the output, which is valid only during each call.
	Wait(output func(wire.Kind, []byte)) wire.Exit
	Signal(syscall.Signal)
	Type([]byte) error
	EndInput()
	Resize(wire.WindowSize)
}

// Server keeps the processes and the watchers, which outlive any connection.
type Server struct {
	machine Machine
	mux     *http.ServeMux
	// writing has a lock for each file that an upload is replacing, by its inode.
	writing [64]sync.Mutex

	mu       sync.Mutex
	commands []*command
	watchers map[string]*watcher
	samples  []wire.Metrics
}

// New returns a Server that has no command, and records metrics from now on.
func New(machine Machine) *Server {
	s := &Server{machine: machine, mux: http.NewServeMux(), watchers: map[string]*watcher{}}
	s.mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	s.mux.HandleFunc("GET /metrics", s.serveMetrics)
	s.mux.HandleFunc("GET /files", s.download)
	s.mux.HandleFunc("POST /files", s.upload)
	s.offerProcesses()
	s.offerFiles()
	s.offerWatches()
	go s.recordMetrics()
	return s
}

// Serve returns when the connection has ended.
func (s *Server) Serve(conn net.Conn) { oneconn.Serve(conn, &http.Server{Handler: s.mux}) }

// jsonCodec is protobuf's JSON, as far as the messages of this package need it.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func options() connect.HandlerOption {
	// Compressing costs a guest more than the trip does.
	return connect.WithHandlerOptions(connect.WithCodec(jsonCodec{}), connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(1<<30))
}

type none struct{}

// caller is the user that a request is for.
type caller struct {
	name string
	Account
}

func (s *Server) callerNamed(name string) (c caller, err error) {
	c.name = cmp.Or(name, wire.E2BUser)
	if c.Account, err = s.machine.LookUp(c.name); err != nil {
		return c, connect.NewError(connect.CodeUnauthenticated, err)
	}
	return c, nil
}

func (s *Server) callerOf(header http.Header) (caller, error) {
	name, _, _ := (&http.Request{Header: header}).BasicAuth()
	return s.callerNamed(name)
}

// absolute starts a relative path at the caller's home.
func (c caller) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = name[1:]
	}
	return path.Join(c.Home, name)
}

func unary[Request, Reply any](s *Server, procedure string, answer func(caller, *Request) (Reply, error)) {
	s.mux.Handle(procedure, connect.NewUnaryHandler(procedure, func(_ context.Context, r *connect.Request[Request]) (*connect.Response[Reply], error) {
		who, err := s.callerOf(r.Header())
		if err != nil {
			return nil, err
		}
		reply, err := answer(who, r.Msg)
		return connect.NewResponse(&reply), withCode(err)
	}, options()))
}

func streaming[Request, Event any](s *Server, procedure string, answer func(context.Context, caller, *Request, func(*Event) error) error) {
	s.mux.Handle(procedure, connect.NewServerStreamHandler(procedure, func(ctx context.Context, r *connect.Request[Request], out *connect.ServerStream[Event]) error {
		who, err := s.callerOf(r.Header())
		if err != nil {
			return err
		}
		return withCode(answer(ctx, who, r.Msg, out.Send))
	}, options()))
}

// withCode gives an error of the system the code by which the SDKs know it.
func withCode(err error) error {
	switch {
	case err == nil || connect.CodeOf(err) != connect.CodeUnknown:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return connect.NewError(connect.CodeNotFound, err)
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.ENAMETOOLONG):
		return connect.NewError(connect.CodeInvalidArgument, err)
	default:
		return err
	}
}

func invalid(text string) error {
	return connect.NewError(connect.CodeInvalidArgument, errors.New(text))
}
func missing(text string) error { return connect.NewError(connect.CodeNotFound, errors.New(text)) }
