package ui

import (
	"io"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"
)

// Tone selects a cell's colour or emphasis.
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
// The header may be nil. On a terminal, the last column is folded to fit.
func (u *UI) Table(header []string, rows [][]Cell) {
	_, _ = io.WriteString(u.Out, u.renderTable(header, rows))
}

func (u *UI) renderTable(header []string, rows [][]Cell) string {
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
	screen, _, _ := term.GetSize(int(u.Out.Fd()))
	var table strings.Builder
	for _, row := range rows {
		var line strings.Builder
		indent := 0
		for i, cell := range row {
			parts := []string{cell.text()}
			if i == len(row)-1 {
				parts = fold(cell.text(), screen-indent)
			}
			for j, part := range parts {
				if j > 0 {
					line.WriteString("\n" + strings.Repeat(" ", indent))
				}
				line.WriteString(u.style(cell.Tone).Render(part))
			}
			line.WriteString(strings.Repeat(" ", widths[i]-lipgloss.Width(cell.text())+2))
			indent += widths[i] + 2
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return table.String()
}

// Event prints an entry of a log. It is one line, unless a terminal needs text folded.
func (u *UI) Event(at time.Time, kind, text string) {
	u.Table(nil, [][]Cell{{{Text: at.Local().Format(time.DateTime), Tone: Quiet}, {Text: kind}, {Text: text}}})
}

// fold breaks text into lines of width, unless that is too narrow to read. It
// breaks only at spaces, where lipgloss would also split a path at a hyphen.
func fold(text string, width int) []string {
	const narrowest = 16
	if width < narrowest {
		return []string{text}
	}
	words := strings.Split(text, " ")
	lines := []string{words[0]}
	for _, word := range words[1:] {
		if last := &lines[len(lines)-1]; lipgloss.Width(*last+" "+word) <= width {
			*last += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func (c Cell) text() string { return strings.ReplaceAll(Clean(c.Text), "\t", " ") }

func (u *UI) style(tone Tone) lipgloss.Style {
	s := u.out.NewStyle()
	switch tone {
	case Good:
		return s.Foreground(green)
	case Caution:
		return s.Foreground(magenta)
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
