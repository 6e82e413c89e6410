//go:build slow

package scenarios

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sandbox/sandbox/internal/images"
)

// Tests whose names begin with TestSlow need the desktop's image. `make test-all` runs them.
func TestSlowScripts(t *testing.T) {
	needDesktop(t)
	files, _ := filepath.Glob("testdata/slow/*.txt")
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
