package secrets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

// Where the key is kept.
const (
	inKeyring = "keyring"
	inFile    = "file"
)

// key records which key the values are encrypted to, and where it is. It is chosen once, so that
// an unavailable keyring is an error and does not lead to a second key.
type key struct {
	Place     string `json:"place"`
	Recipient string `json:"recipient"`
}

func (s Store) keyFile() string { return filepath.Join(s.dir(), "key") }

// seal encrypts value to k, which it makes if there is none yet.
func (s Store) seal(ctx context.Context, k *key, value string) (_ []byte, err error) {
	if *k == (key{}) {
		if *k, err = s.newKey(ctx); err != nil {
			return nil, err
		}
	}
	// The public key would be enough to encrypt, but then a lost private key would go unnoticed.
	identity, err := s.identity(ctx, *k, mayPrompt)
	if err != nil {
		return nil, err
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, identity.Recipient())
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(w, value)
	err = errors.Join(err, w.Close())
	return sealed.Bytes(), err
}

func decrypt(sealed []byte, identity age.Identity) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), identity)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func (e entry) open(identity age.Identity) (string, error) {
	value, err := decrypt(e.Sealed, identity)
	if err != nil {
		return "", hint.With(fmt.Errorf("the stored value of %s is damaged", e.Name), "store it again with `sandbox secret set %s`", e.Name)
	}
	return string(value), nil
}

func (s Store) newKey(ctx context.Context) (key, error) {
	// A key file without a record was left by a killed command, or belongs to a store that will be
	// restored from a backup. Either way it must not be overwritten.
	if text, err := os.ReadFile(s.keyFile()); err == nil {
		if identity, err := parseIdentity(string(text)); err == nil {
			return key{inFile, identity.Recipient().String()}, nil
		}
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return key{}, err
	}
	recipient := identity.Recipient().String()
	err = s.keyringSet(ctx, recipient, identity.String())
	switch {
	case errors.Is(err, errNoKeyring):
		return key{inFile, recipient}, durable.WriteFile(s.keyFile(), []byte(identity.String()+"\n"), 0o600)
	case err != nil:
		return key{}, hint.With(fmt.Errorf("cannot store a key for secrets: %w", err),
			"unlock the keyring, or set %s=off to keep the key in a file", keyringSwitch)
	}
	return key{inKeyring, recipient}, nil
}

// identity fetches the private half of k.
func (s Store) identity(ctx context.Context, k key, mode access) (*age.X25519Identity, error) {
	var text string
	var err error
	place := s.keyFile()
	if k.Place == inKeyring {
		place = "the keyring"
		if text, err = s.keyringGet(ctx, k.Recipient, mode); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, s.unreachable(err)
		}
	} else {
		data, err := os.ReadFile(place)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, hint.With(err, "make it yours, with mode 0600")
		}
		text = string(data)
	}
	identity, err := parseIdentity(text)
	if err != nil || identity.Recipient().String() != k.Recipient {
		return nil, hint.With(fmt.Errorf("the key to the secrets is no longer in %s", place),
			"restore it, or remove %s and set your secrets again", s.dir())
	}
	return identity, nil
}

func (s Store) unreachable(cause error) error {
	err := fmt.Errorf("the key to the secrets is out of reach: %w", cause)
	if errors.Is(cause, errNoKeyring) {
		return hint.With(err, "run this in the desktop session that stored it, or remove %s and set your secrets again", s.dir())
	}
	return hint.With(err, "unlock your login keyring, then repeat the command")
}

func parseIdentity(text string) (*age.X25519Identity, error) {
	return age.ParseX25519Identity(strings.TrimSpace(text))
}
