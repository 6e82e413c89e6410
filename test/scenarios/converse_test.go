package scenarios

import (
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/expect"
)

// converse [TEXT KEYS]... -- ARG... runs sandbox on a terminal, waits for each text, and then types its keys,
// which may have Go's escapes. Texts are compared without styles and spaces. The command must exit with 0.
func converseCmd(ts *testscript.TestScript, _ bool, args []string) {
	dash := slices.Index(args, "--")
	cmd := exec.Command(bench.Binary, args[dash+1:]...)
	ts.Check(ts.Exec("env", "-0"))
	cmd.Dir, cmd.Env = ts.MkAbs("."), strings.Split(strings.TrimSuffix(ts.ReadFile("stdout"), "\x00"), "\x00")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	ts.Check(err)
	defer master.Close()
	screen := &session{}
	var hasEnded atomic.Bool
	go func() {
		_, _ = io.Copy(screen, master)
		hasEnded.Store(true)
	}()
	squeeze := func(text string) string { return strings.Join(strings.Fields(ansi.Strip(text)), "") }
	for step := range slices.Chunk(args[:dash], 2) {
		isSeen := false
		eventually(func() bool {
			isOver := hasEnded.Load()
			screen.mu.Lock()
			defer screen.mu.Unlock()
			if isSeen = strings.Contains(squeeze(screen.screen.String()), squeeze(step[0])); isSeen {
				screen.screen.Reset()
			}
			return isSeen || isOver
		})
		if !isSeen {
			ts.Fatalf("never saw %q in\n%s", step[0], screen)
		}
		_, _ = master.WriteString(expect.Must(strconv.Unquote(`"` + step[1] + `"`))) // it may have ended
	}
	if err := cmd.Wait(); err != nil {
		ts.Fatalf("%v, after\n%s", err, screen)
	}
}
