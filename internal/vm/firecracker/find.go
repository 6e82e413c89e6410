package firecracker

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
)

// The oldest Firecracker that works: 1.16 hangs vsock after a pause.
const (
	oldestMajor = 1
	oldestMinor = 17
)

// Installed returns the Firecracker that the user has. SANDBOX_FIRECRACKER must name a good
// one if it is set. Otherwise it is a recent enough one on PATH, or "".
func Installed(ctx context.Context, env config.Env) (string, error) {
	chosen := env.Get("SANDBOX_FIRECRACKER")
	if chosen == "" {
		program, _ := find(ctx, env, "firecracker")
		return program, nil
	}
	program, err := find(ctx, env, chosen)
	if err != nil {
		return "", hint.With(fmt.Errorf("SANDBOX_FIRECRACKER: %w", err),
			"set it to Firecracker %d.%d or later, or unset it to have one pulled", oldestMajor, oldestMinor)
	}
	return program, nil
}

func find(ctx context.Context, env config.Env, name string) (string, error) {
	program, err := env.LookPath(name)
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
	return program, nil
}
