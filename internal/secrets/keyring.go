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
)

const (
	keyringSwitch  = "SANDBOX_KEYRING"
	keyringService = "sandbox"
	busVariable    = "DBUS_SESSION_BUS_ADDRESS"

	// answerTime is for a program to answer, and promptTime for a person.
	answerTime = 5 * time.Second
	promptTime = time.Minute
)

var (
	errNoKeyring = errors.New("there is no keyring")
	errLocked    = errors.New("the keyring is locked")
	errSilent    = errors.New("the keyring does not answer")
)

// access says how far to go to reach the keyring.
type access int

const (
	asItIs    access = iota
	mayStart         // have the bus start the service
	mayPrompt        // and have that ask the user for its password
)

// keyringGet returns the entry for account, or fs.ErrNotExist.
func keyringGet(ctx context.Context, account string, mode access) (string, error) {
	text, err := useKeyring(ctx, mode, func() (string, error) { return keyring.Get(keyringService, account) })
	if errors.Is(err, keyring.ErrNotFound) {
		return "", fs.ErrNotExist
	}
	return text, err
}

func keyringSet(ctx context.Context, account, text string) error {
	_, err := useKeyring(ctx, mayPrompt, func() (string, error) { return "", keyring.Set(keyringService, account, text) })
	return err
}

// useKeyring guards a call to go-keyring, which by itself would launch a bus
// where there is none, prompt whenever it is locked, and wait forever.
func useKeyring(ctx context.Context, mode access, call func() (string, error)) (string, error) {
	switch err := probeKeyring(ctx, mode); {
	case err == nil:
		return within(ctx, answerTime, call)
	case errors.Is(err, errLocked) && mode == mayPrompt:
		text, err := within(ctx, promptTime, call)
		if err != nil && !errors.Is(err, keyring.ErrNotFound) {
			err = errLocked
		}
		return text, err
	default:
		return "", err
	}
}

// probeKeyring returns nil if there is an unlocked keyring.
func probeKeyring(ctx context.Context, mode access) error {
	var flags dbus.Flags
	if mode == asItIs {
		flags = dbus.FlagNoAutoStart
	}
	address, err := sessionBus()
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	locked, err := within(ctx, answerTime, func() (locked bool, err error) {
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

// sessionBus finds the bus from the environment alone, so that a process which
// was given none, such as a test, cannot stray into the user's keyring.
func sessionBus() (string, error) {
	if os.Getenv(keyringSwitch) == "off" {
		return "", fmt.Errorf("%w (%s is off)", errNoKeyring, keyringSwitch)
	}
	if address := os.Getenv(busVariable); address != "" && address != "autolaunch:" {
		return address, nil
	}
	socket := filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "bus")
	if _, err := os.Stat(socket); err != nil || !filepath.IsAbs(socket) {
		return "", fmt.Errorf("%w (this session has no D-Bus)", errNoKeyring)
	}
	// The variable is the only way to tell go-keyring.
	address := "unix:path=" + dbus.EscapeBusAddressValue(socket)
	return address, os.Setenv(busVariable, address)
}

// within abandons a call that cannot be cancelled, once its time is up.
func within[T any](ctx context.Context, limit time.Duration, call func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errSilent)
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
