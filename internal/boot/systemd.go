package boot

import (
	"context"
	"fmt"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// HasSystemd goes by the image that the sandbox has, which need not be the profile that it wants.
func HasSystemd(r state.Record, drives state.Drives) bool {
	isAskedFor := r.Settings.Init == spec.Systemd && r.ImageSpec().Base != spec.Desktop
	return isAskedFor || drives.Image.Base == spec.Desktop
}

// AwaitServices waits for a guest's services, Docker among them, and its desktop. They take longer than a kernel.
func AwaitServices(ctx context.Context, guest wire.Opener, bootTimeout time.Duration) error {
	timeout := 3 * bootTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, hint.With(
		fmt.Errorf("its services or its desktop have not started within %v", timeout),
		"see why with `sandbox exec -- systemctl list-jobs` and `sandbox exec -- sudo journalctl`, or for Docker in /var/log/docker.log"))
	defer cancel()
	_, err := wire.Booted.Call(ctx, guest, wire.None{})
	return err
}
