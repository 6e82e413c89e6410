package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/paste"
)

// pictureTimeout bounds how long a guest can hold up the keyboard.
const pictureTimeout = 30 * time.Second

// SendPicture copies a picture that the user has pasted to the guest, and returns its path there.
func (p *Process) SendPicture(ctx context.Context, picture paste.Picture) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pictureTimeout)
	defer cancel()
	sum := sha256.Sum256(picture.Data)
	name := fmt.Sprintf("/tmp/pasted/%x/%s", sum[:4], picture.Name)
	_, err := files.Write(ctx, p.Guest, name, picture.Data)
	return name, err
}

// IsHarness reports whether a command line runs the sandbox's harness.
func (p *Process) IsHarness(commandLine string) bool {
	r, err := p.sandbox.dir.ReadAsStored()
	if err != nil || !r.HasHarness() {
		return false
	}
	preset, err := harness.Load(p.sandbox.m.Env, r.Settings.Agent)
	program, _, _ := strings.Cut(commandLine, " ")
	return err == nil && path.Base(program) == preset.Command
}
