package sandbox

import (
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Setenv("SANDBOX_CONFIG", expect.Files{config.UserFileName: "driver = 'firecracker'\nram = '3G'"}.Write(t, t.TempDir()))
	t.Setenv("SANDBOX_DRIVER", QEMU)
	file := config.File{CPUs: 3, RAM: config.SizeValue{Size: spec.GiB - 1}}
	got := expect.Must(resolve(Settings{CPUs: 4}, file))
	expect.Equal(t, got.Settings, Settings{Profile: Defaults.Profile, CPUs: 4, RAM: spec.GiB, Disk: Defaults.Disk, Driver: QEMU, Idle: Never, Init: OwnInit, Sync: Defaults.Sync, Network: Defaults.Network})
	expect.Equal(t, got.Sources, Sources{Profile: "default", CPUs: "flag", RAM: "sandbox.toml", Disk: "default", Driver: "SANDBOX_DRIVER", Idle: "default", Init: "default", Sync: "default", Network: "default"})
	expect.Equal(t, expect.Must(resolve(Settings{Driver: Auto}, file)).Driver, Auto)

	t.Setenv("SANDBOX_DRIVER", "xen")
	_, err := resolve(Settings{}, file)
	expect.Error(t, err, `SANDBOX_DRIVER: there is no driver "xen"`)
}

func TestSettingsHaveBounds(t *testing.T) {
	for s, want := range map[*Settings]string{
		{}: "", &Defaults: "", {CPUs: maxCPUs, RAM: minRAM, Disk: maxDisk}: "",
		{Profile: "tiny"}: "no profile", {CPUs: -1}: "-1 CPUs", {CPUs: 33}: "33 CPUs",
		{RAM: 255 * spec.MiB}: "255M of RAM", {RAM: 999 * spec.TiB}: "999T of RAM",
		{Disk: spec.MiB}: "disk of 1M", {Disk: 5 * spec.TiB}: "disk of 5T",
	} {
		expect.Error(t, s.Check(), want)
	}
}

func TestChangesThatNeedARestart(t *testing.T) {
	running := record{Settings: Resolved{Settings: Defaults}, VMM: QEMU}
	for flags, want := range map[*Settings][]string{
		{}: nil, {Driver: QEMU}: nil,
		{CPUs: 4, RAM: spec.GiB, Driver: Firecracker}: {"2 CPUs, not 4", "2G of RAM, not 1G", "qemu, not firecracker"},
	} {
		expect.Equal(t, running.changes(flags.over(Defaults)), want)
	}
}
