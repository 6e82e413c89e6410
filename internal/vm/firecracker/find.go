package firecracker

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

// The oldest Firecracker that works: 1.16 hangs vsock after a pause.
const (
	oldestMajor = 1
	oldestMinor = 17
)

// Installed returns the Firecracker that the user has. chosen is the value of
// SANDBOX_FIRECRACKER, and must be good if it is set. Otherwise it is a recent enough one on PATH, or "".
func Installed(ctx context.Context, chosen string) (string, error) {
	if chosen == "" {
		program, _ := find(ctx, "firecracker")
		return program, nil
	}
	program, err := find(ctx, chosen)
	if err != nil {
		return "", hint.With(fmt.Errorf("SANDBOX_FIRECRACKER: %w", err),
			"set it to Firecracker %d.%d or later, or unset it to have one pulled", oldestMajor, oldestMinor)
	}
	return program, nil
}

func find(ctx context.Context, name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Env = []string{}
	out, _ := cmd.Output()
	var major, minor int
	if _, err := fmt.Sscanf(string(out), "Firecracker v%d.%d", &major, &minor); err != nil {
		return "", fmt.Errorf("%s is not Firecracker", program)
	}
	if major < oldestMajor || major == oldestMajor && minor < oldestMinor {
		return "", fmt.Errorf("%s is Firecracker %d.%d, which is too old", program, major, minor)
	}
	return filepath.Abs(program)
}
