//go:build slow

package scenarios

import (
	"path/filepath"
	"testing"
)

// Each of these runs a real harness for minutes under emulation. `make test-harnesses` runs them.
func TestHarnesses(t *testing.T) {
	files, _ := filepath.Glob("testdata/harnesses/*.txt")
	runScripts(t, files)
}
