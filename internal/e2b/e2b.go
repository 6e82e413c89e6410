// Package e2b is the front that answers E2B's SDKs. It keeps their sandboxes' timeouts and metadata,
// checks who is asking, and passes what concerns processes, files and ports on to the guest.
package e2b

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Options are the operator's choices.
type Options struct {
	// Listen is HOST:PORT. Domain is the name below which the server and the sandboxes' ports are reached over TLS.
	Listen, Domain string
	// Up is how each sandbox starts. A client may ask for less.
	Up sandbox.UpOptions
	// Pool is how many sandboxes are started ahead, and Max how many may run.
	Pool, Max int
	// SuspendsOnExit is for a server whose end is that of its VMs too, as in a container.
	SuspendsOnExit bool
}

const (
	maxBody = 1 << 20
	// requestRate bounds the calls a second that are about sandboxes, rather than within one.
	requestRate = 500
)

type server struct {
	Options
	Endpoint
	m *sandbox.Manager
	// settings are those that Up leads to.
	settings spec.Resolved
	// templates are by the names that clients give, and lack baseTemplate.
	templates map[string]*template
	// life outlasts any request, so that a client which goes away leaves nothing half done.
	life     context.Context
	api      *http.ServeMux
	requests *rate.Limiter
	// starts holds a value for each sandbox that is being started.
	starts chan struct{}
	pool   chan *rental
	work   sync.WaitGroup
	// creating joins the calls that have one idempotency key.
	creating singleflight.Group

	mu      sync.Mutex
	rentals map[string]*rental
}

// refusal is an error with the status that the SDKs expect for it.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	r := &refusal{http.StatusInternalServerError, strings.TrimSuffix(err.Error()+"; "+hint.Of(err), "; ")}
	if errcode.Of(err) == errcode.Usage {
		r.Code = http.StatusBadRequest
	}
	return r
}

func writeError(w http.ResponseWriter, err error) {
	r := asRefusal(err)
	writeJSON(w, r.Code, r)
}

func writeJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); status != http.StatusNoContent {
		_ = json.NewEncoder(w).Encode(v)
	}
}

func isSecret(given, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// ServeHTTP finds out from the Host, or else from the SDK's headers, which port of which sandbox is meant.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	id, port := r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port")
	label, isOwn := strings.CutSuffix(host, "."+s.Domain)
	first, second, isNamed := strings.Cut(label, "-")
	if isNamed = isNamed && isOwn; isNamed {
		port, id = first, second
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		number = wire.EnvdPort
	}
	isProbe := id == "" && r.URL.Path == "/health"
	switch {
	case !isOwn && !isLoopback(host) && !isProbe:
		writeError(w, refuse(http.StatusMisdirectedRequest, "this server is not %.100q", host))
	case r.TLS == nil && !s.isPlain && !isProbe:
		writeError(w, refuse(http.StatusForbidden, "this server needs HTTPS"))
	// A page of a sandbox's own server may call that server. No page may call this one.
	case r.Header.Get("Origin") != "" && (!isNamed || number == wire.InterpreterPort || number == wire.EnvdPort && !r.URL.Query().Has("signature")):
		writeError(w, refuse(http.StatusForbidden, "a web page may not call this server"))
	case isProbe:
		w.WriteHeader(http.StatusNoContent)
	case id != "" || r.URL.Path == "/files":
		s.proxy(w, r, id, uint16(number))
	case !isSecret(r.Header.Get("X-Api-Key"), s.Key):
		writeError(w, refuse(http.StatusUnauthorized, "the API key is wrong; `sandbox serve --env` prints it"))
	case !s.requests.Allow():
		writeError(w, refuse(http.StatusTooManyRequests, "the limit is %d calls a second", requestRate))
	default:
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		s.api.ServeHTTP(w, r)
	}
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
