package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/state"
)

func TestAPanicReachesTheLogAfterRotations(t *testing.T) {
	if dir := os.Getenv("PANIC_IN"); dir != "" {
		log := newLogger(state.Dir(dir))
		for range 5 {
			log.Print(strings.Repeat("x", 1<<20))
		}
		panic("the last words")
	}
	d := state.Dir(t.TempDir())
	cmd := exec.Command(os.Args[0], "-test.run", t.Name())
	cmd.Env, cmd.Stderr = []string{"PANIC_IN=" + string(d)}, expect.Must(d.ConsoleLog().Open())
	expect.Error(t, cmd.Run(), "exit status 2")
	var lines []string
	expect.OK(t, d.ReadLog(t.Context(), d.ConsoleLog(), false, func(line string) { lines = append(lines, fmt.Sprintf("%.100s", line)) }))
	expect.Contains(t, strings.Join(lines, "\n"), "panic: the last words")
}
