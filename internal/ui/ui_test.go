package ui_test

import (
	"errors"
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ui"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"naïve\t日本":                    "naïve\t日本",
		"\x1b[31mred\x1b[0m":           "red",
		"a\x1b]52;c;c2VjcmV0\x07b":     "ab",
		"a\x1bP+q\x1b\\b":              "ab",
		"a\r\n\b\x00\x7fb\x1b":         "ab",
		"a\u009b2Jb":                   "a2Jb",
		"a\x9bb":                       "a\uFFFDb",
		"photo\u202egpj\u2066\u200f.x": "photogpj.x",
	} {
		expect.Equal(t, ui.Clean(text), want)
	}
}

func TestOutputWithoutATerminalIsPlain(t *testing.T) {
	t.Setenv("TERM", "xterm-256color")
	t.Setenv("CLICOLOR_FORCE", "")
	const evil = "a\x1b[2J\nb"
	for name, c := range map[string]struct {
		print    func(*ui.UI)
		out, err string
	}{
		"result":  {func(u *ui.UI) { u.Resultf("%s", evil) }, "ab\n", ""},
		"JSON":    {func(u *ui.UI) { _ = ui.JSON(u, []string{"<\x1b>"}) }, "[\n  \"<\\u001b>\"\n]\n", ""},
		"note":    {func(u *ui.UI) { u.Notef("%s", evil) }, "", "ab\n"},
		"warning": {func(u *ui.UI) { u.Warnf("%s", evil) }, "", "warning: ab\n"},
		"error": {func(u *ui.UI) { u.Error(hint.With(hint.WithDetail(errors.New(evil), evil), evil)) },
			"", "error: a; b\n  a\n  b\nhint: ab\n"},
		"task": {func(u *ui.UI) {
			advance, finish := u.Task(evil, 2)
			advance(1)
			finish()
			finish()
		}, "", "ab\n"},
		"table": {func(u *ui.UI) {
			u.Table([]string{"NAME", "STATE"}, [][]ui.Cell{{{Text: "日本語"}, {Text: "up", Tone: ui.Good}}, ui.Row(evil, "x\ty"), ui.Row("c", "")})
		}, "NAME    STATE\n日本語  up\nab      x y\nc\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			out, err := expect.Must(os.Create(dir+"/out")), expect.Must(os.Create(dir+"/err"))
			c.print(ui.New(nil, out, err))
			expect.OK(t, errors.Join(out.Close(), err.Close()))
			expect.Equal(t, expect.Tree(t, dir), expect.Files{"out": c.out, "err": c.err})
		})
	}
}
