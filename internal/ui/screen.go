package ui

import (
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// Screen is a terminal's alternate screen, for a table that is kept up to date.
type Screen struct{ u *UI }

// TakeScreen switches stdout, which is a terminal, to its alternate screen until Close.
func (u *UI) TakeScreen() *Screen {
	_, _ = io.WriteString(u.Out, ansi.SetAltScreenSaveCursorMode+ansi.HideCursor)
	return &Screen{u}
}

// Table replaces what the screen shows, without a flicker. Rows that do not fit are left out.
func (s *Screen) Table(header []string, rows [][]Cell) {
	lines := strings.Split(strings.TrimSuffix(s.u.renderTable(header, rows), "\n"), "\n")
	if _, height, err := term.GetSize(int(s.u.Out.Fd())); err == nil && height > 0 && len(lines) > height {
		lines = append(lines[:height-1], "...")
	}
	_, _ = io.WriteString(s.u.Out, ansi.CursorHomePosition+strings.Join(lines, ansi.EraseLineRight+"\n")+ansi.EraseScreenBelow)
}

// Close brings the ordinary screen back.
func (s *Screen) Close() {
	_, _ = io.WriteString(s.u.Out, ansi.ShowCursor+ansi.ResetAltScreenSaveCursorMode)
}
