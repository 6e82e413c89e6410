package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/wire"
)

// The values of Settings.Init.
const (
	OwnInit = "sandbox"
	Systemd = "systemd"
)

// Inits lists what Settings.Init may be.
var Inits = []string{OwnInit, Systemd}

// hasSystemd goes by the image that the sandbox has, which need not be the profile that it wants.
func (l launch) hasSystemd() bool {
	isAskedFor := l.Record.Settings.Init == Systemd && l.Record.imageSpec().Base != images.Desktop
	return isAskedFor || l.Drives.Image.Base == images.Desktop
}

// awaitSystemd waits for a guest's services and its desktop. They take longer than a kernel.
func awaitSystemd(ctx context.Context, guest wire.Opener, bootTimeout time.Duration) error {
	patience := 3 * bootTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, patience, hint.With(
		fmt.Errorf("its services or its desktop have not started within %v", patience),
		"see why with `sandbox exec -- systemctl list-jobs` and `sandbox exec -- sudo journalctl`"))
	defer cancel()
	_, err := wire.Booted.Call(ctx, guest, wire.None{})
	return err
}

// warmSystemd readies a template that has systemd.
func warmSystemd(ctx context.Context, guest wire.Opener, bootTimeout time.Duration) error {
	if err := awaitSystemd(ctx, guest, bootTimeout); err != nil {
		return err
	}
	_, _ = desktop.Screenshot(ctx, guest) // if it has a desktop
	return awaitQuiet(ctx, guest)
}

// awaitBoot is the last step of a start. If it fails the sandbox runs on, to be looked into.
// The caller has released the name lock, so that a boot which hangs does not hold up `down`.
func (m *Manager) awaitBoot(ctx context.Context, name string, opts UpOptions) error {
	d := m.dir(name)
	r, unread := d.read()
	drives, _ := d.live().drives()
	if unread != nil || !(launch{Record: r, Drives: drives}).hasSystemd() {
		return nil //nolint:nilerr // what needs the record has said so
	}
	timeout, err := bootTimeout()
	if err == nil {
		err = awaitSystemd(ctx, d.dial, timeout)
		m.Watch.Lap("wait for systemd")
	}
	if err != nil && opts.asIs && ctx.Err() == nil && !errors.Is(err, wire.ErrLost) {
		m.Report.Warnf("%s: %v", name, err)
		return nil
	}
	return err
}
