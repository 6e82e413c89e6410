package sandbox

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// UpOptions says how to bring a sandbox up. Manager.ParseUpFlags builds the part that a sandbox remembers.
type UpOptions struct {
	Flags spec.Settings
	// ReadOnly, unless it is nil, replaces the read-only disks that were asked for before.
	ReadOnly []spec.ReadOnlyDisk
	// Memory is the folder of the vault, if it is not the project's.
	Memory string
	// Mounts are added to the live folders.
	Mounts []spec.Mount
	// Restart allows a reboot, if that is what it takes to apply the settings.
	Restart bool
	// Cold boots the kernel instead of restoring a template.
	Cold bool
	// NoInstall leaves out the project's install commands this once, and the installers of its toolchains.
	NoInstall bool
	// IsServed has a new sandbox ready for E2B's SDKs.
	IsServed bool

	// asIs is for commands that only need the sandbox running: they create none
	// by name, and take a running one as it is.
	asIs bool
	// swap, if set, replaces the system; see Reset.
	swap *state.SystemSwap
	// signIn, if set, is all that the guest is granted, whatever the user's file says.
	signIn *spec.Network
	// installer, if set, makes this the throwaway in which an install or a build runs.
	installer *installer
	// imageDir, if set, has the image that the sandbox is about to take.
	imageDir string
}

// StopOptions selects which memory saves to skip when a sandbox stops.
type StopOptions struct {
	// NoSave gives up the notes that the vault does not have yet.
	NoSave bool
	// NoPush leaves the vault's commits for a later push.
	NoPush bool
}

// UpFlags are the flags of `up` as text, as a user gives them.
type UpFlags struct {
	// Settings has the values of the flags in spec.Table, by flag.
	Settings map[string][]string
	// ReadOnly are DIR:GUEST, or "none". Volumes are HOST:GUEST[:ACCESS].
	ReadOnly, Volumes []string
	Memory            string
}

// ParseUpFlags checks flags, and makes their paths absolute, since they are remembered.
func (m *Manager) ParseUpFlags(flags UpFlags) (opts UpOptions, err error) {
	if opts.Flags, err = m.Env.ParseFlags(flags.Settings); err != nil {
		return opts, err
	}
	if opts.Flags.Image, err = resolveImage(opts.Flags.Image, m.Env.Abs); err != nil {
		return opts, errcode.Usage.Wrap(err)
	}
	if agent := opts.Flags.Agent; agent != "" && agent != spec.NoAgent {
		if _, err := harness.Load(m.Env, agent); err != nil {
			return opts, errcode.Usage.Wrap(err)
		}
	}
	for _, text := range flags.ReadOnly {
		if text == "none" {
			opts.ReadOnly = []spec.ReadOnlyDisk{}
			continue
		}
		disk, err := parseReadOnlyDisk(text, m.Env.Abs)
		if err != nil {
			return opts, usagef("--ro-disk: %w", err)
		}
		opts.ReadOnly = append(opts.ReadOnly, disk)
	}
	if flags.Memory != "" {
		opts.Memory = m.Env.Abs(flags.Memory)
		// Other tools take --memory for a size.
		if _, err := spec.ParseSize(flags.Memory); err == nil && !memory.IsVault(opts.Memory) {
			return opts, hint.With(usagef("--memory is the folder of the agent's notes, not a size"), "for RAM, use --ram %s", flags.Memory)
		}
	}
	opts.Mounts, err = m.parseMounts(flags.Volumes, m.Env.Abs)
	return opts, err
}

// resolveImage checks a reference to an image, which may be "", and makes a path in it absolute.
func resolveImage(image string, abs func(string) string) (string, error) {
	if image == "" {
		return "", nil
	}
	ref := oci.Ref(image).Resolve(abs)
	return string(ref), ref.Check()
}

// parseReadOnlyDisk reads DIR:GUEST.
func parseReadOnlyDisk(text string, abs func(string) string) (spec.ReadOnlyDisk, error) {
	at := strings.LastIndex(text, ":")
	if at < 1 || !path.IsAbs(text[at+1:]) {
		return spec.ReadOnlyDisk{}, errors.New("it takes a folder and an absolute path, as in ./skills:/opt/skills")
	}
	guest := path.Clean(text[at+1:])
	// What is in the last two is carried back to the host.
	for _, taken := range []string{"/dev", "/proc", "/sys", "/run", wire.Workspace, wire.Memory} {
		if spec.Overlap(guest, taken) {
			return spec.ReadOnlyDisk{}, fmt.Errorf("a read-only disk cannot share a place with %s", taken)
		}
	}
	return spec.ReadOnlyDisk{Source: followLinks(abs(text[:at])), Guest: guest}, nil
}

// followLinks is filepath.EvalSymlinks for an absolute path whose end may not exist yet.
func followLinks(path string) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return actual
	}
	return filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
}
