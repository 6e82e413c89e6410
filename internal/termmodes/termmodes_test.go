package termmodes

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// These have ^ for the escape character.
var undoings = map[string]string{
	"plain é ^[2J^[1;1H^]0;title\a^]11;?\a^[?u^[?4m":     "",
	"^[?1049h^[?25l^[31m^[>1u^=^>^[<u^[0m^[?25h^[?1049l": "",
	"^[?1000h^[>1u^c":                  "",
	"^[>1u^[?1049h^[>3u":               "^[<u^[?1049l^[<u",
	"^[>1u^[>3u^[>7u^[<2u":             "^[<u",
	"^[?1002;1006;1004h^[?1006l^[?7l":  "^[?7h^[?1004l^[?1002l",
	"^[>4;2m^[=5u^[5 q^[4h":            "^[4l^[0 q^[=0u^[>4m",
	"^[2;20r^=^(0^[0;1m":               "^[m^(B^>^7^[r^8",
	"^]11;#000\a^]8;;file:///x^\\text": "^]8;;\a^]111\a",
	"^[?2026h^]52;c;cut off":           "\x18^\\^[?2026l",
}

func escaped(text string) string { return strings.ReplaceAll(text, "^", "\x1b") }

func TestUndo(t *testing.T) {
	for output, want := range undoings {
		tracker := New()
		for _, b := range []byte(escaped(output)) {
			tracker.Observe([]byte{b})
		}
		expect.Equal(t, tracker.Undo(), escaped(want))
	}
}

func TestRedo(t *testing.T) {
	tracker := New()
	tracker.Observe([]byte(escaped("^[?1049h^[>1u^[?25ltext^[?2004h^[?2004l")))
	expect.Equal(t, tracker.Redo(), escaped("^[?1049h^[>1u^[?25l"))
}

func FuzzUndoLeavesNothing(f *testing.F) {
	for output := range undoings {
		f.Add([]byte(escaped(output)))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		tracker := New()
		tracker.Observe(output)
		if tracker.Observe([]byte(tracker.Undo())); tracker.Undo() != "" {
			t.Errorf("%q is left", tracker.Undo())
		}
	})
}
