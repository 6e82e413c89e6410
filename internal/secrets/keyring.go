package secrets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/zalando/go-keyring"

	"github.com/sandbox/sandbox/internal/config"
)

const (
	keyringSwitch  = "SANDBOX_KEYRING"
	keyringService = "sandbox"
	busVariable    = "DBUS_SESSION_BUS_ADDRESS"

	// keyringTimeout is the wait for the keyring service, and promptTimeout the wait for a person.
	keyringTimeout = 5 * time.Second
	promptTimeout  = time.Minute
)

var (
	errNoKeyring = errors.New("there is no keyring")
	errLocked    = errors.New("the keyring is locked")
	errNoAnswer  = errors.New("the keyring does not answer")
)

// access says how far to go to reach the keyring.
type access int

const (
	passive   access = iota
	mayStart         // let the bus start the service
	mayPrompt        // also let the service ask the user for the keyring's password
)

// keyringGet returns the entry for account, or fs.ErrNotExist.
func (s Store) keyringGet(ctx context.Context, account string, mode access) (string, error) {
	text, err := s.useKeyring(ctx, mode, func() (string, error) { return keyring.Get(keyringService, account) })
	if errors.Is(err, keyring.ErrNotFound) {
		return "", fs.ErrNotExist
	}
	return text, err
}

func (s Store) keyringSet(ctx context.Context, account, text string) error {
	_, err := s.useKeyring(ctx, mayPrompt, func() (string, error) { return "", keyring.Set(keyringService, account, text) })
	return err
}

// useKeyring guards a call to go-keyring, which by itself would launch a bus where there is none,
// prompt whenever the keyring is locked, and wait forever.
func (s Store) useKeyring(ctx context.Context, mode access, call func() (string, error)) (string, error) {
	switch err := s.probeKeyring(ctx, mode); {
	case err == nil:
		return withTimeout(ctx, keyringTimeout, call)
	case errors.Is(err, errLocked) && mode == mayPrompt:
		text, err := withTimeout(ctx, promptTimeout, call)
		if err != nil && !errors.Is(err, keyring.ErrNotFound) {
			err = errLocked
		}
		return text, err
	default:
		return "", err
	}
}

// probeKeyring returns nil if there is an unlocked keyring.
func (s Store) probeKeyring(ctx context.Context, mode access) error {
	var flags dbus.Flags
	if mode == passive {
		flags = dbus.FlagNoAutoStart
	}
	address, err := sessionBus(s.Env)
	if err != nil {
		return err
	}
	// The process's variable is the only way to pass the address to go-keyring.
	if err := os.Setenv(busVariable, address); err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	locked, err := withTimeout(ctx, keyringTimeout, func() (locked bool, err error) {
		bus, err := dbus.Connect(address, dbus.WithContext(ctx))
		if err != nil {
			return false, fmt.Errorf("%w (the session bus cannot be reached)", errNoKeyring)
		}
		// These are the collections that go-keyring uses, in its order.
		for _, path := range []dbus.ObjectPath{"/org/freedesktop/secrets/collection/login", "/org/freedesktop/secrets/aliases/default"} {
			call := bus.Object("org.freedesktop.secrets", path).
				Call("org.freedesktop.DBus.Properties.Get", flags, "org.freedesktop.Secret.Collection", "Locked")
			if call.Store(&locked) == nil {
				return locked, nil
			}
		}
		return false, fmt.Errorf("%w (no Secret Service on the session bus has one)", errNoKeyring)
	})
	if locked {
		return errLocked
	}
	return err
}

// sessionBus finds the bus from env alone, so that a caller with an empty
// environment, such as a test, cannot reach the user's keyring.
func sessionBus(env config.Env) (string, error) {
	if env.Get(keyringSwitch) == "off" {
		return "", fmt.Errorf("%w (%s is off)", errNoKeyring, keyringSwitch)
	}
	if address := env.Get(busVariable); address != "" && address != "autolaunch:" {
		return address, nil
	}
	socket := filepath.Join(env.Get("XDG_RUNTIME_DIR"), "bus")
	if _, err := os.Stat(socket); err != nil || !filepath.IsAbs(socket) {
		return "", fmt.Errorf("%w (this session has no D-Bus)", errNoKeyring)
	}
	return "unix:path=" + dbus.EscapeBusAddressValue(socket), nil
}

// withTimeout runs a call that cannot be cancelled, and abandons it after limit.
func withTimeout[T any](ctx context.Context, limit time.Duration, call func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
