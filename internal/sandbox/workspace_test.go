package sandbox

import (
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
)

func TestPathsReachTheProjectThroughALink(t *testing.T) {
	top := expect.Files{"app/docs/out": "-> ../..", "link": "-> app"}.Write(t, t.TempDir())
	c := Caller{Env: config.Env{WorkDir: top + "/app/docs"}}
	expect.Equal(t, expect.Must(c.projectPaths(top+"/app", []string{"a", top + "/link/docs/new", top + "/link/docs/out"})), []string{"docs/a", "docs/new", "docs/out"})
	_, err := c.projectPaths(top+"/app", []string{top + "/link/docs/out/other"})
	expect.Error(t, err, "is not inside")
}

func TestAResetThatReplacedNothingIsNotListed(t *testing.T) {
	m := &Manager{Home: state.Home(t.TempDir())}
	entry := expect.Must(m.Home.Undo().Begin(undo.Record{Kind: undo.Reset, Sandbox: "box"}))
	entry.Close()
	live := expect.Must(m.Home.Dir("box")).Live()
	expect.OK(t, os.MkdirAll(string(live), 0o700))
	expect.Equal(t, len(m.Undoable()), 0)
	expect.OK(t, live.SetDrives(state.Drives{Kept: []state.KeptSystem{{Entry: entry.Name()}}}))
	expect.Equal(t, len(m.Undoable()), 1)
}
