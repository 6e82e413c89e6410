package secrets

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sandbox/sandbox/internal/hint"
)

// Examine says where the key is, or what is wrong with it. It writes nothing,
// starts no service and unlocks no keyring.
func (s Store) Examine(ctx context.Context) (string, error) {
	c, err := s.read()
	if err != nil {
		return "", err
	}
	if c.Key == (key{}) {
		return "no value is stored, so there is no key yet", nil
	}
	if _, err := s.identity(ctx, c.Key, passive); errors.Is(err, errNoKeyring) {
		return "", hint.With(err, "it is in the OS keyring: start that, or use the desktop session that stored it")
	} else if err != nil {
		return "", err
	}
	if c.Key.Place == inKeyring {
		return "their key is in the OS keyring", nil
	}
	if info, err := os.Stat(s.keyFile()); err == nil && info.Mode().Perm()&0o077 != 0 {
		return "", hint.With(fmt.Errorf("their key is in %s, which has mode %#o", s.keyFile(), info.Mode().Perm()), "run `chmod 600 %s`", s.keyFile())
	}
	return "their key is in the file " + s.keyFile() + ", not in a keyring", nil
}
