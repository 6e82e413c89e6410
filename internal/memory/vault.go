// Package memory is an agent's memory: a vault of Markdown notes in an ordinary git
// repository, which syncs with a remote without losing a line. It knows nothing of VMs.
//
// It builds on other packages: [notes] reads the notes, [git] stores their history, [merge] merges
// histories, [forget] rewrites one, and [remote] keeps one in an [objstore], encrypted by [seal].
package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
)

// Place is where a vault is, or is to be, with the project's settings for it.
type Place struct {
	Dir    string           `json:"dir"`              // absolute
	Remote string           `json:"remote,omitempty"` // overrides the remote that the vault remembers
	S3     objstore.Options `json:"s3,omitzero"`
	Guard  *Guard           `json:"-"` // may be nil
	// Env is the environment of whoever uses the vault, which gives the git identity and the keys.
	// Open, Init and Pull require it. Locate leaves it nil, so that places can be compared.
	Env *config.Env `json:"-"`
}

// Vault is an open vault. Any number of goroutines and processes may use one at
// once. It keeps files open until Close, so open it for one task at a time.
type Vault struct {
	Place
	Repo *git.Repo
	// Writer, if not zero, is the author of the commits of Note and Write. Pending edits
	// are still committed as the user.
	Writer Mark

	secretsOnce sync.Once
	secrets     secretSet
}

// ErrNoVault reports a folder that neither Init nor Pull has marked.
var ErrNoVault = errors.New("no memory vault")

// Open opens a vault, first completing any change to its notes that was killed.
func Open(ctx context.Context, place Place) (*Vault, error) {
	known, err := readState(place.Dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = fmt.Errorf("%w in %s", ErrNoVault, place.Dir)
		return nil, hint.With(err, "make one with `sandbox memory init`, fetch one with `sandbox memory pull URL`, or name one with --dir")
	} else if err != nil {
		return nil, err
	}
	repo, err := git.Open(place.Dir, place.Env.Get)
	if err != nil {
		return nil, err
	}
	v := &Vault{Place: place, Repo: repo}
	if err = repo.Recover(ctx); err == nil && len(known.Erasing) > 0 {
		err = v.eraseAndRecord(ctx, nil)
	}
	if err != nil {
		repo.Close()
		return nil, err
	}
	return v, nil
}

// Close releases the vault's files.
func (v *Vault) Close() { v.Repo.Close() }

const (
	stateVersion = 2
	// plainStateVersion is written when an older release can safely use the vault,
	// because nothing is encrypted or forgotten.
	plainStateVersion = 1
)

// state is the content of vault.json, whose presence also marks a folder as a vault. It
// lies inside .git, where neither a cloned project nor a pulled commit can create it.
type state struct {
	Version int                    `json:"version"`
	Remote  string                 `json:"remote,omitempty"`
	Seen    map[string]remoteState `json:"seen,omitempty"` // by location
	// Recipients are used for the next remote that is encrypted.
	Recipients seal.Recipients `json:"recipients,omitempty"`
	Identity   string          `json:"identity,omitempty"` // the file of a private key
	SSE        objstore.SSE    `json:"sse,omitzero"`
	// Forgotten holds the vault's rules, and Erasing the IDs of those whose erasure is unfinished.
	Forgotten forget.Rules `json:"forgotten,omitempty"`
	Erasing   []string     `json:"erasing,omitempty"`
}

// remoteState is what was last seen of a remote.
type remoteState struct {
	Head string    `json:"head,omitempty"`
	When time.Time `json:"when,omitzero"`
	// Checked is the server that passed objstore.Probe.
	Checked string          `json:"checked,omitempty"`
	Traits  objstore.Traits `json:"traits,omitzero"`
	Token   string          `json:"token,omitempty"` // of its remote.Sealing
}

func (r remoteState) head() git.ID { return git.IDOrZero(r.Head) } // zero before the first contact

func ownFile(dir, name string) string { return filepath.Join(dir, git.OwnDir, name) }

// IsVault reports whether Init or Pull has marked dir.
func IsVault(dir string) bool { return git.IsVault(dir) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readState(dir string) (state, error) {
	s, err := durable.ReadJSON[state](ownFile(dir, "vault.json"), stateVersion)
	if err != nil && hint.Of(err) == "" && !errors.Is(err, fs.ErrPermission) {
		err = hint.With(err, "remove that file and run `sandbox memory init`; it holds no notes")
	}
	return s, err
}

// updateState applies change to the state in dir, which it creates if need be.
func updateState(ctx context.Context, dir string, change func(*state)) error {
	lock, err := flock.Wait(ctx, ownFile(dir, "vault.lock"), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := readState(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if s.Seen == nil {
		s.Seen = map[string]remoteState{}
	}
	change(&s)
	if s.Version = plainStateVersion; len(s.Recipients)+len(s.Forgotten) > 0 {
		s.Version = stateVersion
	}
	return durable.WriteJSON(ownFile(dir, "vault.json"), s)
}
