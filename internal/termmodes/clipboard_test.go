package termmodes

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestWhatAProgramHasCopiedIsKnown(t *testing.T) {
	const path = "/home/me/passport.png"
	copies := func(text string) string { return "^]52;c;" + base64.StdEncoding.EncodeToString([]byte(text)) + "\a" }
	for output, want := range map[string]bool{
		copies(path): true, copies("\x01 "+path) + copies("other"): true, copies(strings.Repeat(" ", 500) + path): true,
		"^]52;" + strings.Repeat("c", 500) + ";eA==\a": true, "^]5522;type=write\a": true,
		copies("some code"): false, "^]52;c;?\a": false, path: false,
	} {
		tracker := New()
		tracker.Observe([]byte(escaped(output)))
		tracker.Forget()
		expect.Equal(t, tracker.MayHaveCopied(path), want)
	}
}
