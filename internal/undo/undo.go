// Package undo stores what commands have replaced, so that `sandbox undo` can
// bring it back. Each operation has a folder with a record. What else lies in
// the folder, and how it is put back, is up to the operation.
package undo

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
)

// Kind names the operation that an entry reverses. Scripts see it.
type Kind string

// The kinds of entry.
const (
	Apply   Kind = "apply"
	Out     Kind = "out"
	Remove  Kind = "rm"
	Reset   Kind = "reset"
	Restore Kind = "restore"
)

const (
	recordName    = "entry.json"
	recordVersion = 1
	lockName      = "entry.lock"
)

// ErrGone reports an entry that was undone or deleted after it was listed.
var ErrGone = errors.New("it can no longer be undone")

// Record describes an operation.
type Record struct {
	Version int  `json:"version"`
	Kind    Kind `json:"kind"`
	// Sandbox is the name that the sandbox had. MachineID tells it from a later one of that name.
	Sandbox   string `json:"sandbox"`
	MachineID string `json:"machine_id,omitempty"`
	// Project is where the project was. ProjectKey finds it after a move.
	Project    string    `json:"project,omitempty"`
	ProjectKey string    `json:"project_key,omitempty"`
	Time       time.Time `json:"time"`
	// Summary is one line for `undo --list`.
	Summary string `json:"summary"`
	// Elsewhere is an upper bound on the bytes that the entry keeps outside its folder.
	Elsewhere int64 `json:"elsewhere_bytes,omitempty"`
	// ByUndo marks an entry that holds what an undo replaced. It is undone only when it is
	// selected by its ID.
	ByUndo bool `json:"by_undo,omitempty"`
	// Undone marks an entry that is no longer offered. Its folder stays until
	// it expires, since it may hold what the undo displaced.
	Undone bool `json:"undone,omitempty"`
}

// Entry is a stored operation.
type Entry struct {
	Record
	// Dir is the entry's folder. File names that begin with "entry." are reserved for this
	// package.
	Dir string
}

// Name returns the name of the entry's folder.
func (e Entry) Name() string { return filepath.Base(e.Dir) }

// ID is the short end of Name, which users type.
func (e Entry) ID() string { return e.Name()[strings.LastIndex(e.Name(), "-")+1:] }

// Held is an entry that no other process can undo or delete until Close.
type Held struct {
	Entry
	lock  *os.File
	isNew bool
}

// Store is the folder of all entries.
type Store struct{ Dir string }

// Folder returns the folder of the entry with the given Name, which may be gone.
func (s Store) Folder(name string) string { return filepath.Join(s.Dir, filepath.Base(name)) }

// Begin durably adds an entry, and sets its Version and Time. The caller then stores in the
// folder what it is about to replace. An entry is offered even if its creator was killed, so
// undoing it must tolerate any part being absent.
func (s Store) Begin(r Record) (*Held, error) {
	r.Version, r.Time = recordVersion, time.Now().UTC()
	dir := filepath.Join(s.Dir, r.Time.Format("20060102-150405-")+string(r.Kind)+"-"+strings.ToLower(rand.Text()[:6]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := flock.Wait(context.Background(), filepath.Join(dir, lockName), flock.Exclusive, nil)
	if err != nil {
		return nil, err
	}
	h := &Held{Entry{r, dir}, lock, true}
	if err := errors.Join(h.Save(), durable.Sync(s.Dir)); err != nil {
		return nil, errors.Join(err, h.Delete(), h.Close())
	}
	return h, nil
}

// List returns the unexpired entries, latest first, including those already undone. It skips
// unreadable ones.
func (s Store) List() []Entry {
	now := time.Now()
	return slices.DeleteFunc(s.all(), func(e Entry) bool { return e.isExpired(now) })
}

func (s Store) all() (entries []Entry) {
	for _, dir := range s.folders() {
		if e, err := read(dir); err == nil {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Time.Compare(a.Time) })
	return entries
}

func (s Store) folders() (dirs []string) {
	found, _ := os.ReadDir(s.Dir)
	for _, entry := range found {
		if entry.IsDir() {
			dirs = append(dirs, s.Folder(entry.Name()))
		}
	}
	return dirs
}

func read(dir string) (Entry, error) {
	if strings.HasSuffix(dir, trashSuffix) {
		return Entry{}, fs.ErrNotExist
	}
	r, err := durable.ReadJSON[Record](filepath.Join(dir, recordName), recordVersion)
	return Entry{r, dir}, err
}

// Hold waits for the entry's lock. It fails with ErrGone if another process has undone or
// deleted the entry.
func (e Entry) Hold(ctx context.Context) (*Held, error) {
	lock, err := flock.Wait(ctx, filepath.Join(e.Dir, lockName), flock.Exclusive, nil)
	if err == nil {
		if e, err = read(e.Dir); err == nil && !e.Undone {
			return &Held{e, lock, false}, nil
		}
		_ = lock.Close()
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = ErrGone
	}
	return nil, err
}

// Save durably stores a change to the Record, such as a Summary that was not known at first.
func (h *Held) Save() error { return durable.WriteJSON(filepath.Join(h.Dir, recordName), h.Record) }

// MarkUndone stops the entry from being offered.
func (h *Held) MarkUndone() error {
	h.Undone = true
	return h.Save()
}

// Delete removes the entry, as for an operation that replaced nothing after all.
func (h *Held) Delete() error { return deleteFolder(h.Dir) }

// Close releases the entry's lock. If the entry is new, older ones may be deleted to make room
// for it.
func (h *Held) Close() error {
	if h.isNew {
		Store{filepath.Dir(h.Dir)}.account(h.Size())
	}
	return h.lock.Close()
}
