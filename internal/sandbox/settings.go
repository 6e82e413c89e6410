package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// The values of Settings.Driver.
const (
	Auto        = "auto"
	Firecracker = "firecracker"
	QEMU        = "qemu"
)

// Drivers and Profiles list what Settings.Driver and Settings.Profile may be.
var (
	Drivers  = []string{Auto, Firecracker, QEMU}
	Profiles = images.Profiles
)

const (
	maxCPUs = 32 // Firecracker's limit
	minRAM  = 256 * spec.MiB
	minDisk = spec.GiB
	maxDisk = 4 * spec.TiB
)

// Settings shape a sandbox. A zero field is not set.
type Settings struct {
	Profile string    `json:"profile,omitempty"`
	CPUs    int       `json:"cpus,omitempty"`
	RAM     spec.Size `json:"ram_bytes,omitempty"`
	Disk    spec.Size `json:"disk_bytes,omitempty"`
	Driver  string    `json:"driver,omitempty"`
	// Idle is the seconds of idleness after which it suspends itself, or Never.
	Idle    int     `json:"idle_seconds,omitempty"`
	Network Network `json:"network,omitzero"`
	// Agent names a harness's preset, or is NoAgent.
	Agent string `json:"agent,omitempty"`
	// Image is an oci.Ref that takes the place of Profile.
	Image string `json:"image,omitempty"`
	// Init is the guest's PID 1. A desktop's is always Systemd.
	Init string `json:"init,omitempty"`
	// Sync says when the project's changes are sent.
	Sync string `json:"sync,omitempty"`
	// Kernel is the folder of the user's own.
	Kernel string `json:"kernel,omitempty"`
}

// Never is the Idle of a sandbox that stays up.
const Never = -1

// Defaults are what holds unless something else is asked for.
var Defaults = Settings{
	Profile: images.Headless, CPUs: 2, RAM: 2 * spec.GiB, Disk: 256 * spec.GiB, Driver: Auto, Idle: Never, Init: OwnInit, Sync: SyncAuto,
	Network: Network{Mode: policy.Allowlist},
}

// Resolved is complete settings, and where each came from.
type Resolved struct {
	Settings
	Sources Sources `json:"sources"`
}

// FromFlag is the source of what a command line asked for.
const FromFlag = "flag"

// Sources names the origin of each setting: FromFlag, an environment variable,
// "sandbox.toml", "config.toml" or "default".
type Sources struct {
	Profile string `json:"profile"`
	CPUs    string `json:"cpus"`
	RAM     string `json:"ram"`
	Disk    string `json:"disk"`
	Driver  string `json:"driver"`
	Idle    string `json:"idle"`
	Network string `json:"network"` // of its mode
	Agent   string `json:"agent,omitempty"`
	Role    string `json:"aws_role,omitempty"`
	Image   string `json:"image,omitempty"`
	Init    string `json:"init,omitempty"`
	Sync    string `json:"sync,omitempty"`
}

// over returns s, with older filling in what s does not set.
func (s Settings) over(older Settings) Settings {
	if s.Profile != "" || s.Image != "" {
		older.Profile, older.Image = s.Profile, s.Image
	}
	return Settings{
		Profile: older.Profile,
		Image:   older.Image,
		Agent:   cmp.Or(s.Agent, older.Agent),
		Init:    cmp.Or(s.Init, older.Init),
		Sync:    cmp.Or(s.Sync, older.Sync),
		CPUs:    cmp.Or(s.CPUs, older.CPUs),
		RAM:     cmp.Or(s.RAM, older.RAM),
		Disk:    cmp.Or(s.Disk, older.Disk),
		Driver:  cmp.Or(s.Driver, older.Driver),
		Idle:    cmp.Or(s.Idle, older.Idle),
		Network: s.Network.over(older.Network),
	}
}

func settingsOf(file config.File) Settings {
	return Settings{
		Profile: file.Profile, Image: string(oci.Ref(file.Image).Resolve(file.Resolve)), CPUs: file.CPUs, RAM: file.RAM.Size,
		Driver: file.Driver, Network: networkOf(file), Agent: file.Agent, Init: file.Init, Sync: file.Workspace.Sync,
	}
}

// resolve ranks flags over the environment over the project's file over the user's.
func resolve(flags Settings, file config.File) (Resolved, error) {
	var r Resolved
	users, err := config.ProcessEnv().LoadUser()
	if err != nil {
		return r, err
	}
	if users.Kernel != "" {
		r.Kernel = users.Resolve(users.Kernel)
	}
	for _, layer := range []struct {
		source string
		Settings
	}{
		{"default", Defaults},
		{config.UserFileName, settingsOf(users)},
		{config.FileName, settingsOf(file)},
		{"SANDBOX_DRIVER", Settings{Driver: os.Getenv("SANDBOX_DRIVER")}},
		{FromFlag, flags},
	} {
		if err := layer.Check(); err != nil {
			return Resolved{}, fmt.Errorf("%s: %w", layer.source, err)
		}
		if layer.Profile != "" {
			r.Image, r.Sources.Image = "", ""
		}
		take(&r.Image, &r.Sources.Image, layer.Image, layer.source)
		take(&r.Profile, &r.Sources.Profile, layer.Profile, layer.source)
		take(&r.CPUs, &r.Sources.CPUs, layer.CPUs, layer.source)
		take(&r.RAM, &r.Sources.RAM, roundUp(layer.RAM), layer.source)
		take(&r.Disk, &r.Sources.Disk, roundUp(layer.Disk), layer.source)
		take(&r.Driver, &r.Sources.Driver, layer.Driver, layer.source)
		take(&r.Idle, &r.Sources.Idle, layer.Idle, layer.source)
		take(&r.Agent, &r.Sources.Agent, layer.Agent, layer.source)
		take(&r.Init, &r.Sources.Init, layer.Init, layer.source)
		take(&r.Sync, &r.Sources.Sync, layer.Sync, layer.source)
		r.layNetwork(layer.Network, layer.source)
	}
	if r.Profile == images.Desktop && r.Image == "" {
		r.Init, r.Sources.Init = Systemd, r.Sources.Profile
	}
	return r, nil
}

func take[T comparable](value *T, source *string, candidate T, from string) {
	if candidate != *new(T) {
		*value, *source = candidate, from
	}
}

func roundUp(size spec.Size) spec.Size { return (size + spec.MiB - 1) / spec.MiB * spec.MiB }

// Check says which of the settings that s sets is out of bounds, if any.
func (s Settings) Check() error {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	maxRAM := max(Defaults.RAM, spec.Size(host.Totalram)*spec.Size(host.Unit)/spec.GiB*spec.GiB)
	switch {
	case s.Profile != "" && !slices.Contains(Profiles, s.Profile):
		return hint.With(fmt.Errorf("there is no profile %q", s.Profile), "use %s", strings.Join(Profiles, " or "))
	case s.Profile != "" && s.Image != "":
		return hint.With(errors.New("there is both a profile and an image"), "keep one of them")
	case s.Image != "" && oci.Ref(s.Image).Check() != nil:
		return oci.Ref(s.Image).Check()
	case s.Driver != "" && !slices.Contains(Drivers, s.Driver):
		return hint.With(fmt.Errorf("there is no driver %q", s.Driver), "use one of %s", strings.Join(Drivers, ", "))
	case s.Init != "" && !slices.Contains(Inits, s.Init):
		return hint.With(fmt.Errorf("there is no init %q", s.Init), "use %s", strings.Join(Inits, " or "))
	case s.Sync != "" && !slices.Contains(SyncModes, s.Sync):
		return hint.With(fmt.Errorf("there is no way to sync called %q", s.Sync), "use %s", strings.Join(SyncModes, " or "))
	case s.Init == OwnInit && s.Profile == images.Desktop:
		return hint.With(errors.New("a desktop needs systemd as its init"), "leave init unset")
	case s.CPUs < 0 || s.CPUs > maxCPUs:
		return hint.With(fmt.Errorf("a sandbox cannot have %d CPUs", s.CPUs), "give it 1 to %d", maxCPUs)
	case s.RAM != 0 && (s.RAM < minRAM || s.RAM > maxRAM):
		return hint.With(fmt.Errorf("a sandbox cannot have %v of RAM", s.RAM), "on this host, give it %v to %v", minRAM, maxRAM)
	case s.Disk != 0 && (s.Disk < minDisk || s.Disk > maxDisk):
		return hint.With(fmt.Errorf("a sandbox cannot have a disk of %v", s.Disk), "give it %v to %v", minDisk, maxDisk)
	}
	return s.Network.check()
}

// changes lists how want differs from the running sandbox r.
func (r record) changes(want Settings) (changes []string) {
	have := r.Settings
	if have.CPUs != want.CPUs {
		changes = append(changes, fmt.Sprintf("%d CPUs, not %d", have.CPUs, want.CPUs))
	}
	if have.RAM != want.RAM {
		changes = append(changes, fmt.Sprintf("%v of RAM, not %v", have.RAM, want.RAM))
	}
	if have.Init != want.Init {
		changes = append(changes, fmt.Sprintf("the init %s, not %s", have.Init, want.Init))
	}
	if have.Kernel != want.Kernel {
		changes = append(changes, "another kernel")
	}
	if want.Driver != Auto && want.Driver != r.VMM {
		changes = append(changes, fmt.Sprintf("%s, not %s", r.VMM, want.Driver))
	}
	return changes
}
