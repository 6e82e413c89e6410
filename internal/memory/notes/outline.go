package notes

import (
	"bytes"
	"path"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/dates"
	"github.com/sandbox/sandbox/internal/memory/words"
)

// line is a line of a note, with its place in the note's structure.
type line struct {
	number int
	text   string
	folded []byte

	inFrontmatter bool
	inCode        bool
	level         int        // of a heading; 0 for any other line
	under         int        // the index of the heading above it, or -1
	passage       int        // the same for consecutive lines of one section or event
	start         int        // in folded, past any list marker and leading date
	date          dates.Span // its own, else that of its event, its heading or its note
	isEvent       bool       // it is in the timeline, or in an entry that starts with a date
}

// isLog reports whether the file at p records what happened, not the current state.
func isLog(p string) bool { return InTimeline(p) || strings.HasPrefix(p, "comms/") }

// dateOfName returns the date in the name of the file at p, else in its folders'.
func dateOfName(normalizer *words.Normalizer, p string) dates.Span {
	m, ok := dates.First(normalizer.Append(nil, []byte(path.Base(p))))
	if !ok {
		m, _ = dates.First(normalizer.Append(nil, []byte(p)))
	}
	return m.Span
}

// outline returns the lines of a note that are not blank.
func (n *Note) outline(normalizer *words.Normalizer) (all []line) {
	noteDate := dateOfName(normalizer, n.Path)
	for _, key := range []string{"date", "updated", "created"} {
		if m, ok := dates.First([]byte(words.Fold(n.fields[key].value()))); ok && noteDate.IsZero() {
			noteDate = m.Span
		}
	}
	var code codeBlocks
	var folded []byte
	l, offset := line{under: -1, date: noteDate}, 0
	for text := range strings.Lines(n.Text) {
		if l.number++; offset == n.body {
			l.passage++
		}
		l.inFrontmatter, offset = offset < n.body, offset+len(text)
		l.inCode = !l.inFrontmatter && code.isCode(text)
		isProse := !l.inFrontmatter && !l.inCode
		from := len(folded)
		l.text = strings.TrimRight(text, "\r\n")
		folded = normalizer.Append(folded, []byte(l.text))
		if l.folded = folded[from:len(folded):len(folded)]; len(bytes.TrimSpace(l.folded)) == 0 {
			continue
		}
		l.start, l.level = len(l.folded)-len(bytes.TrimLeft(l.folded, " \t-*+>#[")), 0
		if rest := strings.TrimLeft(text, "#"); isProse && strings.HasPrefix(rest, " ") {
			l.level = len(text) - len(rest)
		}
		for l.level > 0 && l.under >= 0 && all[l.under].level >= l.level {
			l.under = all[l.under].under
		}
		m, isDated := dates.First(l.folded)
		isIndented := text[0] == ' ' || text[0] == '\t'
		switch {
		case isProse && isDated && (l.level > 0 || m.Start == l.start):
			l.date, l.isEvent, l.passage = m.Span, l.level == 0, l.passage+1
			if l.isEvent {
				l.start = m.End
			}
		case l.level > 0, l.isEvent && !isIndented:
			if l.date, l.isEvent, l.passage = noteDate, false, l.passage+1; l.under >= 0 {
				l.date = all[l.under].date
			}
		}
		all = append(all, l)
		if InTimeline(n.Path) && l.level == 0 && !l.inFrontmatter {
			all[len(all)-1].isEvent = true
		}
		if l.level > 0 {
			l.under = len(all) - 1
		}
	}
	return all
}
