package notes

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestCopiesAndTheFilesBesideAnIndexAreRelated(t *testing.T) {
	x := indexOf(map[string]string{
		"alice/_index.md": "likes tea\nplays chess\n", "alice/photo.png": "", "alice/trips.md": "Rome\n",
		"copy.md": "likes tea\nplays chess\nand go\n", "bob.md": "likes tea\n",
	})
	expect.Equal(t, x.Related("alice/_index.md"), []string{"alice/photo.png", "alice/trips.md", "copy.md"})
	expect.Equal(t, len(x.Related("alice/trips.md")), 0)
}
