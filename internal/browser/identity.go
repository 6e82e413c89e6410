package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
)

const identityVersion = 1

// ErrNoIdentity reports a name that nothing has been saved under.
var ErrNoIdentity = errors.New("there is no identity")

// identityFile is an identity on disk. The sites that it has visited appear only in the encrypted part.
type identityFile struct {
	Version int       `json:"version"`
	Saved   time.Time `json:"saved"`
	Sealed  []byte    `json:"sealed"` // a chromium.State, as an age file
}

func (h Home) identityPath(name string) string { return h.path("identities", name+".json") }

// Names returns the names of the identities, sorted.
func (h Home) Names() (names []string) {
	files, _ := os.ReadDir(h.path("identities"))
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok && spec.CheckIdentity(name) == nil {
			names = append(names, name)
		}
	}
	return names
}

func (h Home) load(ctx context.Context, name string) (state chromium.State, saved time.Time, err error) {
	file, err := durable.ReadJSON[identityFile](h.identityPath(name), identityVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return state, saved, hint.With(fmt.Errorf("%w named %s", ErrNoIdentity, name), "a lease with --write makes it, as does `sandbox browser login %s` on the host", name)
	}
	var data []byte
	if err == nil {
		data, err = h.Secrets.Unseal(ctx, file.Sealed)
	}
	if errors.Is(err, secrets.ErrUnsealable) || err == nil && json.Unmarshal(data, &state) != nil {
		err = fmt.Errorf("the identity %s %w", name, secrets.ErrUnsealable)
	}
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "restore %s from a backup, or remove it with `sandbox browser rm %s`", h.identityPath(name), name)
	}
	return state, file.Saved, err
}

// Load returns the state that the slot's browser starts with.
func (s *Slot) Load(ctx context.Context) (chromium.State, error) {
	if s.Identity == "" {
		return chromium.State{}, nil
	}
	state, _, err := s.home.load(ctx, s.Identity)
	if errors.Is(err, ErrNoIdentity) && s.Write {
		// If the encryption key is unavailable, fail before anyone signs in.
		_, err = s.home.Secrets.Seal(ctx, nil)
	}
	return state, err
}

// Save atomically replaces the slot's identity. The lease must be allowed to write.
func (s *Slot) Save(ctx context.Context, state chromium.State) error {
	if !s.Write {
		return errors.New("the lease may not write")
	}
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	sealed, err := s.home.Secrets.Seal(ctx, data)
	if err != nil {
		return err
	}
	lock, err := s.home.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	s.home.removeTempFiles()
	return durable.WriteJSON(s.home.identityPath(s.Identity), identityFile{identityVersion, time.Now().UTC().Truncate(time.Second), sealed})
}

// removeTempFiles removes the files that a killed writer has left. The caller holds the lock.
func (h Home) removeTempFiles() {
	drafts, _ := fs.Glob(os.DirFS(h.path("identities")), ".*")
	for _, name := range drafts {
		_ = os.Remove(h.path("identities", name))
	}
}

// Identity describes a saved identity. Scripts depend on its JSON.
type Identity struct {
	Name  string    `json:"name"`
	Saved time.Time `json:"saved,omitzero"`
	// Sites are the hosts for which the identity has cookies or local storage.
	Sites []string `json:"sites"`
	// Problem says why the identity cannot be read.
	Problem string `json:"problem,omitempty"`
}

// Identities lists the saved identities, sorted by name.
func (h Home) Identities(ctx context.Context) []Identity {
	list := []Identity{}
	for _, name := range h.Names() {
		state, saved, err := h.load(ctx, name)
		identity := Identity{Name: name, Saved: saved, Sites: append([]string{}, state.Sites()...)}
		if err != nil {
			identity.Problem = err.Error()
		}
		list = append(list, identity)
	}
	return list
}

// Remove deletes an identity, unless a lease is using it.
func (h Home) Remove(ctx context.Context, name string) error {
	if err := spec.CheckIdentity(name); err != nil {
		return err
	}
	lock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	held, err := h.held()
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(held, func(l Lease) bool { return l.Identity == name }); at >= 0 {
		return hint.With(fmt.Errorf("%s is in use by %s", name, held[at].holder()), "have that released, or stop its sandbox with `sandbox down`")
	}
	h.removeTempFiles()
	if err := os.Remove(h.identityPath(name)); errors.Is(err, fs.ErrNotExist) {
		return hint.With(fmt.Errorf("%w named %s", ErrNoIdentity, name), "`sandbox browser ls` lists them")
	} else if err != nil {
		return err
	}
	return durable.Sync(h.path("identities"))
}
