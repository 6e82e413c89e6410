package formats

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/projects"
)

// In undo-1, the sandbox box was restored from a snapshot, reset and removed.
func TestFormat1OfUndoIsUndone(t *testing.T) {
	u := copyFixture(t, "undo-1")
	// The entries would have expired, so each is made a minute younger than the one before.
	written := time.Now().Add(-time.Hour)
	for _, file := range expect.Must(filepath.Glob(u.path("home/undo/*/entry.json"))) {
		written = written.Add(time.Minute)
		young := regexp.MustCompile(`"time": "[^"]*"`).ReplaceAll(expect.Must(os.ReadFile(file)), []byte(`"time": "`+written.Format(time.RFC3339)+`"`))
		expect.OK(t, os.WriteFile(file, young, 0o600))
	}
	expect.Equal(t, projects.Registry{Home: u.path("home")}.Find(u.path("project")), "ded1f9f2113ae6d95602707a44b2a836bb17235d5f37152a91c1a3919ca3b0c8")
	u.sees("undo --list", `(?s)m66ytq .* rm .*iub7om .* reset .*j2hozs .* restore`)
	u.sees("undo", "box is back")
	u.sees("snapshot ls", "old")

	expect.OK(t, images.WriteDisk(bench.BlankDisk, u.path(box+"live/disk.img")))
	for _, pin := range []string{"image", "drive-69721325673c"} {
		expect.Must(bench.Image.Pin(u.path(box+pin), filepath.Join(bench.Dir, "copies")))
	}
	t.Cleanup(func() { _, _ = u.try("down") })
	u.sees("undo", "back at its system before the reset")
}
