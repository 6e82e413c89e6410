package formats

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// In memory-2, forgotten/ is the remote of format 1 after `forget --match "first note"`,
// and sealed/ is the same history, encrypted. The vault of format 1 has not heard.
func TestFormat2OfARemoteIsMergedAndPushedTo(t *testing.T) {
	for _, remote := range []string{"forgotten", "sealed"} {
		t.Run(remote, func(t *testing.T) {
			u := unpack(t, "1")
			expect.OK(t, os.CopyFS(u.path("2"), os.DirFS("testdata/memory-2")))
			location := u.path("2/"+remote) + " --identity " + u.path("2/memory.key")
			u.sees("memory --dir ../vault pull "+location, "erased here too")
			// There is nothing to push only if this release rewrites history to the same IDs.
			u.sees("memory --dir ../vault push "+location, "already has everything")
			u.sees("memory --dir ../vault log", `(?s)Second note.*\(forgotten\)`)
			u.sees("memory --dir ../vault note Third")
			u.sees("memory --dir ../vault push " + location)
			u.sees("memory --dir ../clone pull " + location)
			u.sees("memory --dir ../clone log", "Third")
		})
	}
}

func TestFormat2OfAVaultStillForgetsAndEncrypts(t *testing.T) {
	u := unpack(t, "1")
	state := strings.ReplaceAll(string(expect.Must(os.ReadFile("testdata/memory-2/vault.json"))), "/fixture", u.dir)
	expect.OK(t, os.WriteFile(u.path("vault/.git/sandbox/vault.json"), []byte(state), 0o600))
	expect.OK(t, os.CopyFS(u.path("h/.config/sandbox"), os.DirFS("testdata/memory-2")))
	u.sees("memory --dir ../vault push --json "+u.path("new"), `"recipients"`, `"erased"`)
}
