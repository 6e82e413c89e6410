package e2b

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sandbox/sandbox/internal/spec"
)

// envdVersion tells the SDKs which of their features the guest has.
const envdVersion = "0.6.4"

// connection is what a client needs to use a sandbox.
type connection struct {
	Template     string `json:"templateID"`
	ID           string `json:"sandboxID"`
	Client       string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	Token        string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
	Domain       string `json:"domain"`
	CPUs         int    `json:"cpuCount"`
	RAM          int64  `json:"memoryMB"`
}

func (s *server) connectionOf(r record) connection {
	return connection{r.Template, r.ID, "local", envdVersion, r.Token, r.TrafficToken, s.Authority, r.CPUs, r.RAM / int64(spec.MiB)}
}

type description struct {
	connection
	Started   time.Time         `json:"startedAt"`
	Ends      time.Time         `json:"endAt"`
	Disk      int64             `json:"diskSizeMB"`
	State     phase             `json:"state"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Lifecycle struct {
		AutoResumes bool   `json:"autoResume"`
		OnTimeout   string `json:"onTimeout"`
	} `json:"lifecycle"`
	// A paused sandbox is kept for good, which the SDKs want to be told.
	Retention *int       `json:"pausedRetentionSeconds"`
	Expires   *time.Time `json:"expiresAt"`
}

func (s *server) describe(r record) description {
	d := description{connection: s.connectionOf(r), Started: r.Started.UTC(), Ends: r.Ends.UTC(), Disk: int64(s.settings.Disk / spec.MiB), State: r.Phase, Metadata: r.Metadata}
	if d.Lifecycle.AutoResumes, d.Lifecycle.OnTimeout = r.AutoResumes, "kill"; r.PausesAtEnd {
		d.Lifecycle.OnTimeout = "pause"
	}
	return d
}

type none struct{}

// handle offers a call. Its body may be empty.
func handle[Body, Reply any](s *server, pattern string, status int, answer func(*http.Request, *Body) (Reply, error)) {
	s.api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var body Body
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil && !errors.Is(err, io.EOF) {
			writeError(w, refuse(http.StatusBadRequest, "the body must be JSON of at most %v: %v", spec.Size(maxBody), err))
		} else if reply, err := answer(r, &body); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, status, reply)
		}
	})
}

// handleSandbox offers a call whose pattern has an {id}.
func handleSandbox[Body, Reply any](s *server, pattern string, status int, answer func(*rental, *Body) (Reply, error)) {
	handle(s, pattern, status, func(request *http.Request, body *Body) (reply Reply, _ error) {
		r := s.find(request.PathValue("id"))
		if r == nil {
			return reply, errGone(http.StatusNotFound, request.PathValue("id"))
		}
		return answer(r, body)
	})
}

func (s *server) route() {
	s.api = http.NewServeMux()
	// The SDKs put /v2 before these since 2.51.
	for _, version := range []string{"", "/v2"} {
		handle(s, "POST "+version+"/sandboxes", http.StatusCreated, s.createOnce)
		handleSandbox(s, "POST "+version+"/sandboxes/{id}/connect", http.StatusOK, s.connect)
		s.api.HandleFunc("GET "+version+"/sandboxes", s.list)
	}
	handleSandbox(s, "GET /sandboxes/{id}", http.StatusOK, func(r *rental, _ *none) (description, error) { return s.describe(s.read(r)), nil })
	handleSandbox(s, "DELETE /sandboxes/{id}", http.StatusNoContent, func(r *rental, _ *none) (none, error) {
		return none{}, s.change(r, func(record) error { return s.remove(r) })
	})
	handleSandbox(s, "POST /sandboxes/{id}/timeout", http.StatusNoContent, s.setTimeout)
	handleSandbox(s, "POST /sandboxes/{id}/pause", http.StatusNoContent, func(r *rental, body *struct{ Memory *bool }) (none, error) {
		return none{}, s.change(r, func(now record) error {
			if now.Phase == paused {
				_, err := s.sandboxOf(r).Suspend(s.life) // the operator may have resumed it
				return cmp.Or[error](err, refuse(http.StatusConflict, "the sandbox is paused already"))
			}
			return s.pause(r, !isFalse(body.Memory))
		})
	})
	handleSandbox(s, "POST /sandboxes/{id}/resume", http.StatusCreated, s.connect)
	handleSandbox(s, "POST /sandboxes/{id}/fork", http.StatusCreated, s.fork)
	handleSandbox(s, "POST /sandboxes/{id}/snapshots", http.StatusCreated, s.saveSnapshot)
	handle(s, "GET /sandboxes/{id}/metrics", http.StatusOK, s.metrics)
	s.api.HandleFunc("GET /snapshots", s.listSnapshots)
	handle(s, "DELETE /templates/{id...}", http.StatusNoContent, s.removeSnapshot)
	s.api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, refuse(http.StatusNotImplemented, "sandbox serve does not support %s %.100s", r.Method, r.URL.Path))
	})
}

func (s *server) connect(r *rental, t *timeoutRequest) (connection, error) {
	timeout, err := t.duration()
	if err == nil {
		err = s.resume(r, timeout)
	}
	return s.connectionOf(s.read(r)), err
}

func (s *server) setTimeout(r *rental, t *timeoutRequest) (none, error) {
	timeout, err := t.duration()
	if err != nil {
		return none{}, err
	}
	return none{}, s.change(r, func(record) error {
		if err := s.checkRuns(r, http.StatusNotFound); err != nil {
			return err
		}
		return s.update(r, func(now *record) { now.Ends = time.Now().Add(timeout) })
	})
}
