package memory_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/secrets"
)

func TestSecretPrompt(t *testing.T) {
	for name, c := range map[string]struct {
		typed, value string
		status       int
	}{
		"typed":       {"hush-hush\r", "hush-hush", 0},
		"interrupted": {"hush\x03", "", 130},
		"cut short":   {strings.Repeat("hush", 1100) + "\r", "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			store := secrets.Store{Home: t.TempDir()}
			cmd := exec.Command("sandbox", "secret", "set", "TOKEN", "--host", "example.com")
			cmd.Env = append(os.Environ(), "SANDBOX_HOME="+store.Home, "TERM=dumb")
			terminal := expect.Must(pty.Start(cmd))
			defer terminal.Close()
			screen := bufio.NewReader(terminal)
			expect.Contains(t, expect.Must(screen.ReadString(':')), "Value of TOKEN")
			expect.Must(terminal.WriteString(c.typed))
			shown, _ := io.ReadAll(screen)
			_ = cmd.Wait()

			expect.Equal(t, cmd.ProcessState.ExitCode(), c.status)
			if strings.Contains(string(shown), "hush") {
				t.Errorf("the terminal shows %q", shown)
			}
			if expect.Must(unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)).Lflag&unix.ECHO == 0 {
				t.Error("the terminal was left without echo")
			}
			value, _ := store.Value(t.Context(), "TOKEN")
			expect.Equal(t, value, c.value)
		})
	}
}
