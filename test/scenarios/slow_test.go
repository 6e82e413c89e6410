//go:build slow

package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images"
)

// Tests whose names begin with TestSlow need the desktop's image. `make test-all` runs them.
func TestSlowScripts(t *testing.T) {
	needDesktop(t)
	files, _ := filepath.Glob("testdata/slow/*.txt")
	runScripts(t, files)
}

// What works headless works on a desktop. Scripts that boot again and again are left out.
func TestSlowHeadlessScriptsOnADesktop(t *testing.T) {
	needDesktop(t)
	var files []string
	for _, name := range []string{"exec.txt", "cp.txt", "workspace.txt", "network.txt", "memory.txt", "mounts.txt"} {
		script := regexp.MustCompile(` --ram \d+M| --cpus 1`).ReplaceAll(expect.Must(os.ReadFile("testdata/"+name)), nil)
		files = append(files, filepath.Join(t.TempDir(), name))
		script = append(script, "-- .config/sandbox/config.toml --\nprofile = 'desktop'\n"...)
		expect.OK(t, os.WriteFile(files[len(files)-1], script, 0o600))
	}
	runScripts(t, files)
}

var pullDesktop = sync.OnceValue(func() error {
	if out, err := exec.Command(bench.Binary, "image", "pull", images.Desktop, "--driver", bench.DriverName).CombinedOutput(); err != nil {
		return fmt.Errorf("sandbox image pull: %w\n%s", err, out)
	}
	return nil
})

func needDesktop(t *testing.T) {
	t.Helper()
	t.Parallel()
	if err := pullDesktop(); err != nil {
		t.Fatal(err)
	}
}
