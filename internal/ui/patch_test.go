package ui_test

import (
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/ui"
)

func TestPatchSpellsOutWhatATerminalWouldObey(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	got := ui.New(os.Stdin, os.Stdout, os.Stderr).Patch("@@ -1 +1 @@\n+\trm -rf ~\r\x1b[2K\u202eecho\n")
	if want := "@@ -1 +1 @@\n+\t" + `rm -rf ~\r\x1b[2K\u202eecho` + "\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
