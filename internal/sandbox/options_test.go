package sandbox

import (
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestParseReadOnlyDisk(t *testing.T) {
	top := expect.Files{"data": expect.Dir, "link": "-> data"}.Write(t, t.TempDir())
	abs := config.Env{WorkDir: top}.Abs
	expect.Equal(t, expect.Must(parseReadOnlyDisk("link/a:b:/opt//runs/", abs)), spec.ReadOnlyDisk{Source: top + "/data/a:b", Guest: "/opt/runs"})
	for text, want := range map[string]string{
		"a:/runs": "", "a": "absolute path", ":/opt": "absolute path", "a:opt": "absolute path", "a:/opt:ro": "absolute path",
		"a:/": "share a place", "a:/opt/../workspace/x": "with /workspace",
	} {
		_, err := parseReadOnlyDisk(text, abs)
		expect.Error(t, err, want)
	}
}

func TestAnImagesPathStartsWhereItWasWritten(t *testing.T) {
	project := expect.Files{config.FileName: "image = './out:v1'", "sub": expect.Dir}.Write(t, t.TempDir())
	env := config.Env{Vars: []string{"SANDBOX_HOME=" + t.TempDir()}, WorkDir: project + "/sub"}
	m := &Manager{Caller: Caller{Env: env}}
	_, _, err := env.Trust(project)
	expect.OK(t, err)
	base := func(flags map[string][]string) string {
		r, _, err := m.projectRecord(expect.Must(m.ParseUpFlags(UpFlags{Settings: flags})))
		expect.OK(t, err)
		return r.ImageSpec().Base
	}
	expect.Equal(t, base(nil), project+"/out:v1")
	expect.Equal(t, base(map[string][]string{"image": {"./other"}}), project+"/sub/other")
	expect.Equal(t, base(map[string][]string{"profile": {"headless"}}), "headless")
}

func TestNoNameReachesOutsideItsSandbox(t *testing.T) {
	m := &Manager{Caller: Caller{Env: config.Env{WorkDir: "/"}}, Home: state.Home(t.TempDir())}
	box := expect.Must(m.Find("box"))
	for _, name := range []string{"..", "", "../x", ".lock-a"} {
		_, find := m.Find(name)
		_, remove := box.RemoveSnapshot(t.Context(), name)
		for _, err := range []error{find, remove, box.Fork(t.Context(), []string{name}), box.SaveSnapshot(t.Context(), name), box.RestoreSnapshot(t.Context(), name, StopOptions{})} {
			expect.Equal(t, errcode.Of(err), errcode.Usage)
		}
	}
}

func TestOnlyACommandThatWasCutShortCountsAsInterrupted(t *testing.T) {
	for status, want := range map[uint8]bool{0: false, 1: false, 125: false, 255: false, ExitTimeout: true, 130: true, 137: true} {
		expect.Equal(t, wasCutShort(wire.Exit{Status: status}), want)
	}
}
