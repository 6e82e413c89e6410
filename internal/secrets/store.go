package secrets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/suggest"
)

const format = 1

// ErrNotFound reports a name that no secret has.
var ErrNotFound = errcode.NotFound.New("there is no secret")

// Store holds the secrets of one SANDBOX_HOME. Any number of processes may use it at once. Only
// the methods that encrypt or decrypt use the keyring.
type Store struct {
	Home string
	// Env locates the keyring, and supplies the secrets that come from a variable or a command.
	Env config.Env
}

// contents is the whole store. It is one file, so that one rename commits a
// value together with its hosts and its key, and readers need no lock.
type contents struct {
	Version int     `json:"version"`
	Key     key     `json:"key,omitzero"`
	Secrets []entry `json:"secrets"` // sorted by name
}

type entry struct {
	Entry
	Sealed []byte `json:"sealed,omitempty"` // the value, as an age file
}

func (s Store) dir() string  { return filepath.Join(s.Home, "secrets") }
func (s Store) file() string { return filepath.Join(s.dir(), "secrets.json") }

func (s Store) read() (contents, error) {
	c, err := durable.ReadJSON[contents](s.file(), format)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return contents{}, nil
	case err != nil && hint.Of(err) == "":
		return c, hint.With(err, "repair it, or remove %s and set your secrets again", s.dir())
	}
	return c, err
}

// change applies edit to the store, under a lock that other processes respect.
func (s Store) change(ctx context.Context, edit func(*contents) error) error {
	if err := os.MkdirAll(s.dir(), 0o700); err != nil {
		return err
	}
	lock, err := flock.Wait(ctx, filepath.Join(s.dir(), "lock"), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	// A killed writer's temporary file may hold a value that has since been removed.
	tempFiles, _ := fs.Glob(os.DirFS(s.dir()), ".*")
	for _, name := range tempFiles {
		_ = os.Remove(filepath.Join(s.dir(), name))
	}
	c, err := s.read()
	if err != nil {
		return err
	}
	if err := edit(&c); err != nil {
		return err
	}
	c.Version = format
	return durable.WriteJSON(s.file(), c)
}

// List returns every secret, sorted by name.
func (s Store) List() ([]Entry, error) {
	c, err := s.read()
	list := []Entry{}
	for _, e := range c.Secrets {
		list = append(list, e.Entry)
	}
	return list, err
}

// Get returns the secret called name, or ErrNotFound.
func (s Store) Get(name string) (Entry, error) {
	c, err := s.read()
	if err != nil {
		return Entry{}, err
	}
	e, err := c.get(name)
	return e.Entry, err
}

// Set adds or replaces a secret, and returns it as it was stored. Only a Stored secret takes a
// value. If secret has no hosts, it keeps its old ones, and its InQuery.
// The caller has checked the hosts' syntax.
func (s Store) Set(ctx context.Context, secret Entry, value string) (Entry, error) {
	err := spec.CheckSecretName(secret.Name)
	if err == nil {
		value, err = secret.checkSource(value)
	}
	if err != nil {
		return Entry{}, err
	}
	secret.Updated = time.Now().UTC().Truncate(time.Second)
	err = s.change(ctx, func(c *contents) (err error) {
		if len(secret.Hosts) == 0 {
			old, err := c.get(secret.Name)
			if err != nil {
				return NeedsHost(secret.Name)
			}
			secret.Hosts, secret.InQuery = old.Hosts, secret.InQuery || old.InQuery
		}
		e := entry{Entry: secret}
		if secret.Source == Stored {
			if e.Sealed, err = s.seal(ctx, &c.Key, value); err != nil {
				return err
			}
		}
		c.drop(secret.Name)
		c.Secrets = append(c.Secrets, e)
		slices.SortFunc(c.Secrets, func(a, b entry) int { return strings.Compare(a.Name, b.Name) })
		return nil
	})
	return secret, err
}

// NeedsHost is the error for a new secret without hosts.
func NeedsHost(name string) error {
	return hint.With(fmt.Errorf("%s needs a host that it may be sent to", name), "add --host, as in `--host api.github.com`")
}

// Remove forgets the secret called name, or returns ErrNotFound.
func (s Store) Remove(name string) error {
	if _, err := s.Get(name); err != nil {
		return err
	}
	return s.change(context.Background(), func(c *contents) error {
		c.drop(name)
		return nil
	})
}

func (c *contents) drop(name string) {
	c.Secrets = slices.DeleteFunc(c.Secrets, func(e entry) bool { return e.Name == name })
}

// get returns the secret called name. If there is none, its error suggests a similar name.
func (c *contents) get(name string) (entry, error) {
	if i := slices.IndexFunc(c.Secrets, func(e entry) bool { return e.Name == name }); i >= 0 {
		return c.Secrets[i], nil
	}
	if err := spec.CheckSecretName(name); err != nil {
		return entry{}, err
	}
	err := fmt.Errorf("%w named %s", ErrNotFound, name)
	next := fmt.Sprintf("store it with `sandbox secret set %s --host HOST`", name)
	var names []string
	for _, stored := range c.Secrets {
		names = append(names, stored.Name)
	}
	if near := suggest.Likely(name, names); near != "" {
		return entry{}, hint.With(err, "did you mean %s? If not, %s", near, next)
	}
	return entry{}, hint.With(err, "%s", next)
}
