package browser

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// MaxLeases is how many browsers the sandboxes of a home can have at once.
const MaxLeases = 5

const slotVersion = 1

// ErrBusy reports that no lease is available until another has ended.
var ErrBusy = errors.New("no lease can be had now")

// Lease describes a browser lease. Scripts depend on its JSON.
type Lease struct {
	ID string `json:"lease"`
	// Sandbox is empty for a user who signs in by hand. Such a lease does not expire.
	Sandbox  string    `json:"sandbox,omitempty"`
	Identity string    `json:"identity,omitempty"`
	Write    bool      `json:"write"`
	Expires  time.Time `json:"expires,omitzero"`
}

func (l Lease) holder() string {
	if l.Sandbox == "" {
		return "`sandbox browser login`"
	}
	return fmt.Sprintf("lease %s of the sandbox %s, for at most another %v", l.ID, l.Sandbox, l.left())
}

func (l Lease) left() time.Duration { return max(0, time.Until(l.Expires).Truncate(time.Second)) }

// Slot is the right to run one browser. It is a file that describes the lease and counts only
// while it is locked, so the kernel frees the lease of a process that dies.
type Slot struct {
	Lease
	home Home
	file *os.File
}

type slotFile struct {
	Version int `json:"version"`
	Lease
}

func (h Home) slotPath(i int) string { return h.path("leases", strconv.Itoa(i+1)+".json") }

// Dir returns the directory for the files of the slot's VMM. It does not create the directory.
func (s *Slot) Dir() string { return slotDir(s.file.Name()) }

func slotDir(path string) string { return strings.TrimSuffix(path, ".json") }

// held returns the live leases, and removes stale slots. The caller holds the lock.
func (h Home) held() (leases []Lease, _ error) {
	for i := range MaxLeases {
		if _, err := os.Stat(h.slotPath(i)); err != nil {
			continue
		}
		file, err := flock.Try(h.slotPath(i), flock.Exclusive)
		if err == nil {
			(&Slot{file: file}).clear()
			continue
		}
		if !errors.Is(err, flock.ErrHeld) {
			return nil, err
		}
		slot, err := durable.ReadJSON[slotFile](h.slotPath(i), slotVersion)
		if err != nil {
			return nil, err
		}
		leases = append(leases, slot.Lease)
	}
	return leases, nil
}

// Leases lists the leases of every sandbox.
func (h Home) Leases(ctx context.Context) ([]Lease, error) {
	lock, err := h.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	leases, err := h.held()
	return append([]Lease{}, leases...), err
}

// Take gives a lease its ID and a slot, or fails at once with ErrBusy.
func (h Home) Take(ctx context.Context, lease Lease) (*Slot, error) {
	if lease.Identity != "" || lease.Write {
		if err := spec.CheckIdentity(lease.Identity); err != nil {
			return nil, err
		}
	}
	lock, err := h.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	held, err := h.held()
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(held, func(l Lease) bool { return l.Write && l.Identity == lease.Identity }); at >= 0 && lease.Write {
		err := fmt.Errorf("%w: %s has a writer, which is %s", ErrBusy, lease.Identity, held[at].holder())
		return nil, hint.With(err, "try again once that has ended; a lease without --write can be had meanwhile")
	}
	for i := range MaxLeases {
		file, err := flock.Try(h.slotPath(i), flock.Exclusive)
		if errors.Is(err, flock.ErrHeld) {
			continue
		}
		if err != nil {
			return nil, err
		}
		lease.ID = strings.ToLower(rand.Text()[:6])
		slot := &Slot{lease, h, file}
		if err := slot.write(lease); err != nil {
			slot.clear()
			return nil, err
		}
		return slot, nil
	}
	var holders []string
	for _, l := range held {
		holders = append(holders, l.holder())
	}
	err = hint.WithDetail(fmt.Errorf("%w: all %d are in use", ErrBusy, MaxLeases), strings.Join(holders, "\n"))
	return nil, hint.With(err, "release one, or try again once one has ended")
}

// write overwrites the file in place, since a rename would separate the file from its lock. The
// home's lock keeps readers out, and a later write is as long as the first.
func (s *Slot) write(lease Lease) error {
	data, err := json.Marshal(slotFile{slotVersion, lease})
	if err == nil {
		_, err = s.file.WriteAt(data, 0)
	}
	return errors.Join(err, s.file.Truncate(int64(len(data))))
}

// writeExpiry records the lease's new expiry for other processes to read.
func (s *Slot) writeExpiry(ctx context.Context, expires time.Time) error {
	lock, err := s.home.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	lease := s.Lease
	lease.Expires = expires
	return s.write(lease)
}

// Free ends the lease. Its VM must have ended.
func (s *Slot) Free() {
	if lock, err := s.home.lock(context.Background()); err == nil {
		defer lock.Close()
	}
	s.clear()
}

func (s *Slot) clear() {
	_ = os.RemoveAll(s.Dir())
	_ = os.Remove(s.file.Name())
	_ = s.file.Close()
}
