package scenarios

import (
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
)

// tab SHELL [KEYS TEXT]... starts a shell on a terminal, and in turn types each
// KEYS, in which \t is a Tab, and waits to see its TEXT.
func tabCmd(ts *testscript.TestScript, _ bool, args []string) {
	shell := exec.Command(args[0], "-i")
	shell.Dir, shell.Env = ts.MkAbs("."), environment(ts.Getenv("WORK"))
	master, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 30, Cols: 120})
	ts.Check(err)
	defer func() { _, _, _ = shell.Process.Kill(), shell.Wait(), master.Close() }()
	screen := &session{}
	go func() { _, _ = io.Copy(screen, master) }()

	for steps := append([]string{"", "ready>"}, args[1:]...); len(steps) > 1; steps = steps[2:] {
		keys, err := strconv.Unquote(`"` + steps[0] + `"`)
		ts.Check(err)
		_, err = master.WriteString(keys)
		ts.Check(err)
		if !eventually(func() bool { return strings.Contains(screen.String(), steps[1]) }) {
			ts.Fatalf("after %q, %s never showed %q in\n%s", keys, args[0], steps[1], screen)
		}
	}
}
