package forget

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

// minEntryLength keeps short lines such as headings, which other timeline notes share by
// chance, from being erased there too. An event has a timestamp, so it may be shorter.
const minEntryLength = 23

// entry returns the digest of a timeline line. An event's digest ignores its link targets.
func (r Rule) entry(line string) string {
	if line = strings.TrimSpace(text.Readable(line)); merge.IsEvent(line) {
		line = merge.WithoutLinks(line)
	}
	return r.digest("entry", line)
}

// section returns the digest of the heading that a rollup puts above a note's text.
func (r Rule) section(heading string) string { return r.digest("section", strings.TrimSpace(heading)) }

// addEntries records one version of a timeline note.
func (t *tracer) addEntries(objects git.Objects, path string, blob git.ID) error {
	data, err := objects.Blob(blob)
	s := text.Read(data)
	_, body := text.Frontmatter(s)
	t.entries[t.section("## "+notes.Name(path))] = true
	t.SectionLines = max(t.SectionLines, strings.Count(text.Terminated(s), "\n")+3) // with the blank lines around it
	for line := range strings.Lines(s[body:]) {
		switch {
		case merge.IsEvent(line):
			t.entries[t.entry(line)] = true
		case len(strings.TrimSpace(line)) >= minEntryLength && !strings.HasPrefix(line, "  "): // continuation lines are erased with their item
			t.undated[t.entry(line)] = true
		}
	}
	return err
}

// dropSharedLines spares the undated lines that other timeline notes had while the note
// existed, such as those of a template. They cannot have come from a rollup of the note.
func (t *tracer) dropSharedLines(objects git.Objects) error {
	if len(t.undated) == 0 {
		return nil
	}
	files, err := objects.DiffCommits(git.ID{}, t.last)
	if err != nil {
		return err
	}
	for _, f := range files {
		if _, isCopy := git.ConflictOf(f.Path); isCopy || !f.New.IsFile() || !notes.InTimeline(f.Path) || slices.Contains(t.paths[t.last], f.Path) {
			continue
		}
		data, err := objects.Blob(f.New.ID)
		if err != nil {
			return err
		}
		for line := range strings.Lines(text.Read(data)) {
			delete(t.undated, t.entry(line))
		}
	}
	return nil
}

var datedHeading = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^#+ \d{4}-[\dW]`) })

// sectionEnd returns the end of the section whose heading is lines[start]. A rollup
// follows it with another note's event, or with two blank lines and a heading.
func (r Rule) sectionEnd(lines []string, start int, entries map[string]bool) int {
	end := start + 1
	for ; end < len(lines) && end-start <= r.SectionLines; end++ {
		line := lines[end]
		afterGap := end-start > 2 && strings.TrimSpace(lines[end-2]+lines[end-1]) == ""
		if merge.IsEvent(line) && !entries[r.entry(line)] || datedHeading().MatchString(line) || afterGap && strings.HasPrefix(line, "## ") {
			break
		}
	}
	return end
}

// itemEnd returns the end of the list item or the single line that starts at lines[start].
func itemEnd(lines []string, start int) int {
	end := start + 1
	for strings.HasPrefix(lines[start], "- ") && end < len(lines) && strings.HasPrefix(lines[end], "  ") {
		end++
	}
	return end
}

// isHeaderLine reports whether a line of frontmatter is one that every note has.
func isHeaderLine(line string) bool {
	key, _, _ := strings.Cut(line, ":")
	return key == "id" || key == "type" || slices.Contains([]string{"---", "aliases: []"}, strings.TrimSpace(line))
}

// laterEvents returns a version of the forgotten timeline note with only the events
// that the rule does not match, or nil. All writers append to one file per hour, so
// these are a stale clone's own events.
func (r Rule) laterEvents(data []byte, entries map[string]bool) []byte {
	s, format := text.Decode(data)
	_, body := text.Frontmatter(s)
	var header, events []string
	for line := range strings.Lines(s[:body]) {
		if isHeaderLine(line) {
			header = append(header, line)
		}
	}
	lines := slices.Collect(strings.Lines(s[body:]))
	for start, end := 0, 0; start < len(lines); start = end {
		if end = itemEnd(lines, start); merge.IsEvent(lines[start]) && !entries[r.entry(lines[start])] {
			events = append(events, lines[start:end]...)
		}
	}
	if len(events) == 0 {
		return nil
	}
	return format.Encode(strings.Join(slices.Concat(header, events), ""))
}
