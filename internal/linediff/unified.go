package linediff

import (
	"fmt"
	"iter"
	"strings"
)

// context is how many unchanged lines a hunk has around its changes.
const context = 3

// WriteHunks writes the hunks of a unified diff, and counts the lines that they add and remove.
func WriteHunks(out *strings.Builder, before, after string) (insertions, deletions int) {
	removed, added := changes(linesOf(before), linesOf(after))
	from, to := &reader{rest: before, changed: removed}, &reader{rest: after, changed: added}
	for {
		same := min(from.unchangedAhead(), to.unchangedAhead())
		if from.line+same == len(removed) && to.line+same == len(added) {
			return insertions, deletions
		}
		for range same - context {
			from.next()
			to.next()
		}
		fromEnd, toEnd := hunkEnd(from, to)
		fmt.Fprintf(out, "@@ -%s +%s @@\n", from.describe(fromEnd), to.describe(toEnd))
		for from.line < fromEnd || to.line < toEnd {
			switch {
			case from.isChanged(from.line):
				writeLine(out, '-', from.next())
				deletions++
			case to.isChanged(to.line):
				writeLine(out, '+', to.next())
				insertions++
			default:
				writeLine(out, ' ', from.next())
				to.next()
			}
		}
	}
}

// linesOf is strings.Lines, but can be read more than once.
func linesOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) { strings.Lines(text)(yield) }
}

// hunkEnd returns where the next hunk ends on each side. Changes whose contexts would touch share a hunk.
func hunkEnd(from, to *reader) (int, int) {
	i, j, same := from.line, to.line, 0
	for (i < len(from.changed) || j < len(to.changed)) && same <= 2*context {
		switch {
		case from.isChanged(i):
			i, same = i+1, 0
		case to.isChanged(j):
			j, same = j+1, 0
		default:
			i, j, same = i+1, j+1, same+1
		}
	}
	extra := max(same-context, 0)
	return i - extra, j - extra
}

func writeLine(out *strings.Builder, mark byte, line string) {
	out.WriteByte(mark)
	if out.WriteString(line); !strings.HasSuffix(line, "\n") {
		out.WriteString("\n\\ No newline at end of file\n")
	}
}

// reader walks one side's text. A list of its lines could take many times the text's size.
type reader struct {
	rest    string
	line    int // the index of the first line in rest
	changed []bool
}

func (r *reader) next() (line string) {
	for line = range strings.Lines(r.rest) {
		break
	}
	r.rest, r.line = r.rest[len(line):], r.line+1
	return line
}

func (r *reader) isChanged(line int) bool { return line < len(r.changed) && r.changed[line] }

func (r *reader) unchangedAhead() (n int) {
	for r.line+n < len(r.changed) && !r.changed[r.line+n] {
		n++
	}
	return n
}

// describe writes the lines from here to end as a hunk's header does.
func (r *reader) describe(end int) string {
	switch count := end - r.line; count {
	case 0:
		return fmt.Sprintf("%d,0", r.line)
	case 1:
		return fmt.Sprint(r.line + 1)
	default:
		return fmt.Sprintf("%d,%d", r.line+1, count)
	}
}
