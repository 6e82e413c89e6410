package ui

import (
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
)

// Tone says how a cell should strike the reader.
type Tone int

// The tones of a cell.
const (
	Plain Tone = iota
	Good
	Caution
	Bad
	Quiet
	heading
)

// Cell is one field of a table.
type Cell struct {
	Text string
	Tone Tone
}

// Row returns plain cells.
func Row(texts ...string) []Cell {
	row := make([]Cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}

// Table prints aligned columns without borders, so that awk can read them too.
// The header may be nil.
func (u *UI) Table(header []string, rows [][]Cell) {
	if header != nil {
		top := Row(header...)
		for i := range top {
			top[i].Tone = heading
		}
		rows = append([][]Cell{top}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], lipgloss.Width(cell.text()))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			text := cell.text()
			line.WriteString(u.style(cell.Tone).Render(text))
			line.WriteString(strings.Repeat(" ", widths[i]-lipgloss.Width(text)+2))
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	_, _ = io.WriteString(u.Out, table.String())
}

func (c Cell) text() string { return strings.ReplaceAll(Clean(c.Text), "\t", " ") }

func (u *UI) style(tone Tone) lipgloss.Style {
	s := u.out.NewStyle()
	switch tone {
	case Good:
		return s.Foreground(green)
	case Caution:
		return s.Foreground(yellow)
	case Bad:
		return s.Foreground(red)
	case Quiet:
		return s.Faint(true)
	case heading:
		return s.Bold(true)
	default:
		return s
	}
}
