// Package interpreter answers the SDKs of E2B's code interpreter, from within init. Each context is a Jupyter kernel.
package interpreter

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/guest/envd"
	"github.com/sandbox/sandbox/internal/oneconn"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	python      = "python"
	home        = "/home/" + wire.E2BUser
	maxRequest  = 8 << 20
	maxContexts = 32
)

// Machine is what init does for a Server.
type Machine interface {
	Start(wire.Command) (envd.Process, error)
	// Environment returns the variables that a command of that user would get now.
	Environment(user string) []string
}

// Server keeps the contexts, which outlive any connection.
type Server struct {
	machine Machine
	mux     *http.ServeMux

	mu       sync.Mutex
	contexts []*codeContext
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
	// isDefault makes it the one for code that names only its language.
	isDefault bool
	// turn has a value while code runs or the kernel starts.
	turn   chan struct{}
	kernel *kernel // under Server.mu; nil until it is needed
}

// refusal is an error that the caller can mend.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

// request is the body of any call.
type request struct {
	Code      string
	ContextID string `json:"context_id"`
	Language  string
	Cwd       string
	Variables map[string]string `json:"env_vars"`
}

// New returns a Server with no kernel running.
func New(machine Machine) *Server {
	s := &Server{machine: machine, mux: http.NewServeMux()}
	s.handle("POST /execute", s.execute)
	s.handle("POST /contexts", s.createContext)
	s.handle("GET /contexts", func(w http.ResponseWriter, _ *http.Request, _ request) error {
		s.mu.Lock()
		all := append([]*codeContext{}, s.contexts...)
		s.mu.Unlock()
		return json.NewEncoder(w).Encode(all)
	})
	s.handle("DELETE /contexts/{id}", func(_ http.ResponseWriter, r *http.Request, _ request) error {
		c, err := s.find(request{ContextID: r.PathValue("id")})
		if err == nil {
			s.remove(c)
		}
		return err
	})
	s.handle("POST /contexts/{id}/restart", func(_ http.ResponseWriter, r *http.Request, _ request) error {
		c, err := s.find(request{ContextID: r.PathValue("id")})
		if err != nil {
			return err
		}
		s.stopKernel(c)
		return s.withKernel(r, c, nil)
	})
	s.handle("GET /health", func(_ http.ResponseWriter, r *http.Request, _ request) error {
		c, err := s.find(request{})
		if err != nil || len(c.turn) > 0 {
			return err
		}
		return s.withKernel(r, c, nil)
	})
	return s
}

// isCutKey is that of Serve's isCut, in a request's context.
type isCutKey struct{}

// Serve returns when the connection has ended. isCut says that this was not the client's doing.
func (s *Server) Serve(conn net.Conn, isCut func() bool) {
	base := context.WithValue(context.Background(), isCutKey{}, isCut)
	oneconn.Serve(conn, &http.Server{Handler: s.mux, BaseContext: func(net.Listener) context.Context { return base }})
}

// untilClientLeaves returns a context that outlasts a pause, although that ends the request.
func untilClientLeaves(r *http.Request) context.Context {
	ctx, leave := context.WithCancel(context.WithoutCancel(r.Context()))
	context.AfterFunc(r.Context(), func() {
		if isCut := ctx.Value(isCutKey{}).(func() bool); !isCut() {
			leave()
		}
	})
	return ctx
}

func (s *Server) handle(pattern string, answer func(http.ResponseWriter, *http.Request, request) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var body request
		var err error
		if r.ContentLength != 0 {
			if err = json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&body); err != nil {
				err = refuse(http.StatusBadRequest, "the body must be JSON of at most %d MiB: %w", maxRequest>>20, err)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		if err == nil {
			err = answer(w, r, body)
		}
		if err != nil {
			known, _ := errors.AsType[refusal](err)
			http.Error(w, err.Error(), cmp.Or(known.status, http.StatusInternalServerError))
		}
	})
}

func (r request) language() string {
	name := strings.ToLower(strings.TrimSpace(cmp.Or(r.Language, python)))
	return cmp.Or(map[string]string{"js": "javascript", "ts": "typescript"}[name], name)
}

// find returns the context that r names, or else the default one of its language.
func (s *Server) find(r request) (*codeContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.contexts {
		if c.ID == r.ContextID || r.ContextID == "" && c.isDefault && c.Language == r.language() {
			return c, nil
		}
	}
	if r.ContextID != "" {
		return nil, refuse(http.StatusNotFound, "the context %.40q was not found", r.ContextID)
	}
	return s.add(request{Language: r.Language}, true)
}

// add is for a caller that has s.mu.
func (s *Server) add(r request, isDefault bool) (*codeContext, error) {
	if len(s.contexts) >= maxContexts {
		return nil, refuse(http.StatusTooManyRequests, "the sandbox has %d contexts, which is the limit; remove one", maxContexts)
	}
	if _, err := findKernel(r.language()); err != nil {
		return nil, err
	}
	c := &codeContext{ID: strings.ToLower(rand.Text()), Language: r.language(), Cwd: cmp.Or(r.Cwd, home), isDefault: isDefault, turn: make(chan struct{}, 1)}
	s.contexts = append(s.contexts, c)
	return c, nil
}

func (s *Server) createContext(w http.ResponseWriter, r *http.Request, body request) error {
	s.mu.Lock()
	c, err := s.add(body, false)
	if s.mu.Unlock(); err != nil {
		return err
	}
	if err := cmp.Or(s.withKernel(r, c, nil), r.Context().Err()); err != nil {
		s.remove(c)
		return err
	}
	return json.NewEncoder(w).Encode(c)
}

func (s *Server) remove(c *codeContext) {
	s.mu.Lock()
	s.contexts = slices.DeleteFunc(s.contexts, func(other *codeContext) bool { return other == c })
	s.mu.Unlock()
	s.stopKernel(c)
}

func (s *Server) stopKernel(c *codeContext) {
	s.mu.Lock()
	k := c.kernel
	c.kernel = nil
	if s.mu.Unlock(); k != nil {
		k.kill()
	}
}

// withKernel waits for the context's turn, and starts its kernel unless that runs. use may be nil.
// It is given the end of an earlier kernel, if nobody has asked for that end or been told of it.
func (s *Server) withKernel(r *http.Request, c *codeContext, use func(k *kernel, lost error)) (err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	var lost error
	s.mu.Lock()
	if c.kernel != nil && c.kernel.hasEnded() {
		lost, c.kernel = c.kernel.end, nil
	}
	if !slices.Contains(s.contexts, c) {
		err = refuse(http.StatusNotFound, "the context has been removed")
	} else if c.kernel == nil {
		c.kernel, err = launchKernel(s.machine, c)
	}
	k := c.kernel
	if s.mu.Unlock(); err != nil {
		return err
	}
	if err := k.connect(); err != nil {
		s.stopKernel(c)
		return err
	}
	if use != nil {
		use(k, lost)
	}
	return nil
}
