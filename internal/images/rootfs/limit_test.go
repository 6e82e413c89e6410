package rootfs

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestImpliedDirectoriesCountAsEntries(t *testing.T) {
	tree := expect.Must(New(t.TempDir()))
	defer tree.Close()
	tree.entries.Store(maxEntries - 3)
	expect.OK(t, tree.WriteFile("a/b/c", nil, 0))
	expect.Error(t, tree.WriteFile("d", nil, 0), "an image is limited")
}
