package tools

import (
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestASingleFileExposesATool(t *testing.T) {
	dir := expect.Files{"bin/make": "", "work/Makefile": "", "work/out/log": "", "notes": ""}.Write(t, expect.Must(filepath.EvalSymlinks(t.TempDir())))
	env, tool := config.Env{Vars: []string{"PATH=" + dir + "/bin"}}, spec.Tool{Command: []string{"make"}, Dir: dir + "/work"}
	for name, isExposed := range map[string]bool{"bin/make": true, "work/Makefile": true, "work/out": false, "notes": false} {
		if got := Exposure(env, tool, "", false, []string{dir + "/" + name}); (got != "") != isExposed {
			t.Errorf("with %s writable, got %q", name, got)
		}
	}
}
