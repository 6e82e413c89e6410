package e2b

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
)

// phase is what a sandbox is to the clients.
type phase string

const (
	running phase = "running"
	paused  phase = "paused"
	// frozen is a snapshot: a sandbox that never runs, and is only copied.
	frozen phase = "snapshot"
	// unclaimed is a sandbox that no client knows yet. One that a server has left behind is removed.
	unclaimed phase = "unclaimed"
)

// keptPerRunning bounds the paused sandboxes and the snapshots, as a multiple of Options.Max.
const keptPerRunning = 10

// record is what the server stores of a sandbox.
type record struct {
	Version  int               `json:"version"`
	ID       string            `json:"id"`
	Phase    phase             `json:"phase"`
	Template string            `json:"template"`
	Token    string            `json:"token"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Started  time.Time         `json:"started"`
	Ends     time.Time         `json:"ends"`
	CPUs     int               `json:"cpus"`
	RAM      int64             `json:"ram_bytes"`
	// TrafficToken, if set, guards its ports.
	TrafficToken string `json:"traffic_token,omitempty"`
	// PausesAtEnd is instead of being removed, and DropsRAM has it stop rather than suspend then.
	PausesAtEnd bool `json:"pauses_at_end,omitempty"`
	DropsRAM    bool `json:"drops_ram,omitempty"`
	AutoResumes bool `json:"auto_resumes,omitempty"`
	// Grants identifies the operator's settings that it has, and Narrowed is what its client has taken from those.
	Grants   string       `json:"grants,omitempty"`
	Narrowed spec.Network `json:"narrowed,omitzero"`
	// IdempotencyKey is that of the call which created it.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Source and Name are those of a snapshot.
	Source string `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
}

// rental is a sandbox that the server has made.
type rental struct {
	id string
	// changing is held to start, stop or copy it, and shared to connect to it.
	changing  sync.RWMutex
	timer     *time.Timer // under changing
	transport *http.Transport
	record    record // under server.mu
}

func (r *rental) name() string { return "e2b-" + r.id }

func (s *server) newRental(stored record) *rental {
	r := &rental{id: stored.ID, record: stored}
	r.transport = &http.Transport{DialContext: s.dialer(r), DisableCompression: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10}
	return r
}

// sandboxOf returns a new value each time, since one is for one goroutine.
func (s *server) sandboxOf(r *rental) *sandbox.Sandbox {
	box, _ := s.m.Find(r.name()) // the name is valid
	return box
}

func (s *server) read(r *rental) record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.record
}

func errGone(status int, id string) error {
	return refuse(status, "the sandbox %.40q was not found", id)
}

// checkRuns fails in the words by which the SDKs know a sandbox that does not run.
func (s *server) checkRuns(r *rental, status int) error {
	switch {
	case s.find(r.id) == nil:
		return errGone(status, r.id)
	case s.read(r).Phase != running:
		return refuse(status, "the sandbox %q is paused, so it was not found among those that run; `connect` resumes it", r.id)
	}
	return nil
}

// find returns nil unless a client may know the sandbox. The operator may have removed it.
func (s *server) find(id string) *rental {
	s.mu.Lock()
	r := s.rentals[id]
	isKnown := r != nil && (r.record.Phase == running || r.record.Phase == paused)
	s.mu.Unlock()
	if !isKnown {
		return nil
	}
	if s.sandboxOf(r).CheckExists() != nil {
		_ = s.forget(r)
		return nil
	}
	return r
}

func (s *server) records() (all []record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rentals {
		all = append(all, r.record)
	}
	return all
}

// checkRoom is for a caller that has s.mu.
func (s *server) checkRoom() error {
	active := 0
	for _, r := range s.rentals {
		if r.record.Phase == running || r.record.Phase == unclaimed {
			active++
		}
	}
	if active >= s.Max {
		return refuse(http.StatusTooManyRequests, "%d sandboxes are running, which is the server's --max", active)
	}
	return nil
}

// reserve returns an unclaimed rental that is going to run.
func (s *server) reserve() (*rental, error) { return s.reserveAs("i", s.checkRoom) }

// reserveAs stores the rental before its sandbox is made, so that no sandbox is ever without one.
func (s *server) reserveAs(prefix string, checkRoom func() error) (*rental, error) {
	r := s.newRental(record{Version: formatVersion, ID: prefix + randomHex(12), Phase: unclaimed})
	s.mu.Lock()
	err := checkRoom()
	if err == nil && len(s.rentals) >= keptPerRunning*s.Max {
		err = refuse(http.StatusTooManyRequests, "the server keeps %d sandboxes and snapshots, which is its limit; kill some", len(s.rentals))
	}
	if err == nil {
		s.rentals[r.id] = r
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if err := s.update(r, func(*record) {}); err != nil {
		return nil, errors.Join(err, s.forget(r))
	}
	return r, nil
}

// update changes and stores the record, and sets the timer. The caller has r.changing, or is the only one to know r.
func (s *server) update(r *rental, change func(*record)) error {
	now := s.read(r)
	change(&now)
	if err := durable.WriteJSON(s.m.Home.Serve().Rental(r.id), now); err != nil {
		return err
	}
	s.mu.Lock()
	r.record = now
	s.mu.Unlock()
	s.schedule(r, now)
	return nil
}

func (s *server) schedule(r *rental, now record) {
	if r.timer != nil {
		r.timer.Stop()
	}
	// A timer stands still while the host sleeps.
	if now.Phase == running {
		r.timer = time.AfterFunc(min(time.Until(now.Ends.Round(0)), time.Minute), func() { s.expire(r) })
	}
}

func (s *server) expire(r *rental) {
	err := s.change(r, func(now record) error {
		switch {
		case now.Phase != running || time.Now().Before(now.Ends.Round(0)):
			s.schedule(r, now)
			return nil
		case now.PausesAtEnd:
			return s.pause(r, !now.DropsRAM)
		default:
			return s.remove(r)
		}
	})
	if _, isGone := errors.AsType[*refusal](err); err != nil && !isGone {
		s.m.Report.Warnf("%s is past its timeout, and will be tried again: %v", r.name(), err)
		time.AfterFunc(time.Minute, func() { s.expire(r) })
	}
}

// change calls do while nothing else starts, stops or copies r.
func (s *server) change(r *rental, do func(record) error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	s.mu.Lock()
	now, isThere := r.record, s.rentals[r.id] == r
	s.mu.Unlock()
	if !isThere {
		return errGone(http.StatusNotFound, r.id)
	}
	return do(now)
}

func (s *server) forget(r *rental) error {
	s.mu.Lock()
	delete(s.rentals, r.id)
	s.mu.Unlock()
	r.transport.CloseIdleConnections()
	return os.RemoveAll(s.m.Home.Serve().Rental(r.id))
}

// remove is for the same callers as update.
func (s *server) remove(r *rental) error {
	// A snapshot's notes are those of its source, which saves them.
	_, err := s.sandboxOf(r).Remove(s.life, sandbox.RemoveOptions{Force: true, StopOptions: sandbox.StopOptions{NoSave: s.read(r).Phase == frozen}})
	if errors.Is(err, sandbox.ErrNotPushed) {
		s.m.Report.Warnf("%s: %v", r.name(), err)
	} else if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		return err
	}
	s.schedule(r, record{})
	return s.forget(r)
}

func (s *server) pause(r *rental, keepRAM bool) (err error) {
	r.transport.CloseIdleConnections()
	if keepRAM {
		_, err = s.sandboxOf(r).Suspend(s.life)
	} else {
		_, err = s.sandboxOf(r).Down(s.life, sandbox.StopOptions{})
	}
	if err != nil {
		return err
	}
	return s.update(r, func(now *record) { now.Phase, now.Ends = paused, time.Now() })
}

// resume also makes a running sandbox last at least as long as timeout.
func (s *server) resume(r *rental, timeout time.Duration) error {
	return s.change(r, func(now record) (err error) {
		if s.mu.Lock(); now.Phase == paused {
			if err = s.checkRoom(); err == nil {
				r.record.Phase = running
			}
		}
		if s.mu.Unlock(); err != nil {
			return err
		}
		if _, err = s.sandboxOf(r).Connect(s.life); err != nil {
			return errors.Join(err, s.update(r, func(stored *record) { *stored = now }))
		}
		return s.update(r, func(stored *record) {
			if ends := time.Now().Add(timeout); ends.After(stored.Ends) {
				stored.Ends = ends
			}
		})
	})
}

// loadRentals takes over from the last server. A timeout that has passed meanwhile takes effect at once.
func (s *server) loadRentals() error {
	files, err := filepath.Glob(s.m.Home.Serve().Rental("*"))
	var loaded []*rental
	for _, file := range files {
		stored, err := durable.ReadJSON[record](file, formatVersion)
		if err != nil || sandbox.CheckName("e2b-"+stored.ID) != nil {
			s.m.Report.Warnf("%s is passed over, and its sandbox stays: %v", file, err)
			continue
		}
		s.rentals[stored.ID] = s.newRental(stored)
		loaded = append(loaded, s.rentals[stored.ID])
	}
	for _, r := range loaded {
		err = errors.Join(err, s.change(r, func(now record) error {
			if now.Phase == unclaimed || s.sandboxOf(r).CheckExists() != nil {
				return s.remove(r)
			}
			return s.takeOver(r, now)
		}))
	}
	return err
}

// close waits for the changes under way, and lets no other begin.
func (s *server) close() {
	s.work.Wait()
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.rentals))
	s.mu.Unlock()
	for _, r := range all {
		r.changing.Lock()
	}
}
