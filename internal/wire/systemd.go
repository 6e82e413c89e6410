package wire

import (
	"errors"

	"github.com/sandbox/sandbox/internal/hint"
)

// Booted returns once systemd has started everything, and any desktop is drawn.
var Booted = Service[None, None]{Name: "booted"}

// SystemdPaths are where an image may have systemd.
var SystemdPaths = []string{"/usr/lib/systemd/systemd", "/lib/systemd/systemd"}

// ErrNoSystemd reports that it is at none of them.
var ErrNoSystemd = hint.With(errors.New("the sandbox's image has no systemd"), `add packages = ["systemd", "dbus"] to sandbox.toml, or use --init sandbox`)
