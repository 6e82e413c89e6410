// Package ui writes for people: results on stdout, everything else on stderr,
// and colour only on a terminal. Text from elsewhere passes through Clean.
package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"

	"github.com/sandbox/sandbox/internal/hint"
)

// These colours of a terminal's own palette are readable on light and dark backgrounds. Yellow and
// cyan vanish on white, and blue on black.
const (
	red     = lipgloss.Color("1")
	green   = lipgloss.Color("2")
	magenta = lipgloss.Color("5")
)

// UI is the standard streams of one command. It is safe for concurrent use.
type UI struct {
	In, Out, Err *os.File

	out, err *lipgloss.Renderer

	mu   sync.Mutex
	task *task // the progress line on the terminal, if any
}

// New returns a UI on the given streams.
func New(in, out, err *os.File) *UI {
	return &UI{In: in, Out: out, Err: err, out: lipgloss.NewRenderer(out), err: lipgloss.NewRenderer(err)}
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Resultf prints one line of a command's result.
func (u *UI) Resultf(format string, args ...any) {
	_, _ = fmt.Fprintln(u.Out, Clean(fmt.Sprintf(format, args...)))
}

// JSON prints a command's result for scripts.
func JSON[T any](u *UI, v T) error {
	enc := json.NewEncoder(u.Out)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// Notef prints a status message on stderr.
func (u *UI) Notef(format string, args ...any) { u.say(Clean(fmt.Sprintf(format, args...))) }

// Warnf prints a warning on stderr, for a problem that does not stop the command.
func (u *UI) Warnf(format string, args ...any) {
	u.say(u.label("warning:", magenta) + Clean(fmt.Sprintf(format, args...)))
}

// Error prints the cause on one line, then any detail, then the hint.
func (u *UI) Error(err error) {
	u.say(u.label("error:", red) + Clean(strings.ReplaceAll(err.Error(), "\n", "; ")))
	for line := range strings.Lines(hint.Detail(err)) {
		u.say("  " + u.err.NewStyle().Faint(true).Render(Clean(line)))
	}
	if next := hint.Of(err); next != "" {
		u.say(u.label("hint:", lipgloss.NoColor{}) + Clean(next))
	}
}

func (u *UI) label(text string, colour lipgloss.TerminalColor) string {
	return u.err.NewStyle().Bold(true).Foreground(colour).Render(text) + " "
}

// say prints a line on stderr, above the progress line.
func (u *UI) say(line string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.task != nil {
		line = eraseLine + line
	}
	_, _ = io.WriteString(u.Err, line+"\n")
}
