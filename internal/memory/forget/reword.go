package forget

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

// event is the first line of a timeline event, and the file that holds it.
type event struct{ path, line, time, text string }

// rewordedEvents returns the digests of the events that s puts in place of forgotten ones.
// For each forgotten event that s removes from the timeline, that is the new event with the
// same timestamp and the most words in common. In another file it must have over half.
func (p *pass) rewordedEvents(s step, forgotten map[string]bool) (map[string]bool, error) {
	if len(p.entries) == 0 {
		return nil, nil
	}
	var before, after []event
	for _, c := range s.diffs[0] {
		if !notes.InTimeline(c.Path) {
			continue
		}
		old, err := p.readEvents(c.Path, c.Old)
		if err != nil {
			return nil, err
		}
		now, err := p.readEvents(c.Path, c.New)
		if err != nil {
			return nil, err
		}
		before, after = append(before, old...), append(after, now...)
	}
	existed, kept, addedAt := map[string]bool{}, map[string]bool{}, map[string][]event{}
	for _, e := range before {
		existed[merge.WithoutLinks(e.line)] = true
	}
	for _, e := range after {
		key := merge.WithoutLinks(e.line)
		if kept[key] = true; !existed[key] {
			addedAt[e.time] = append(addedAt[e.time], e)
		}
	}
	found := map[string]bool{}
	for _, old := range before {
		if kept[merge.WithoutLinks(old.line)] || !forgotten[p.entry(old.line)] {
			continue
		}
		words, best, most := wordsOf(old.text), "", -1
		for _, e := range addedAt[old.time] {
			if n := countShared(words, wordsOf(e.text)); n > most && (e.path == old.path || 2*n > len(words)) {
				best, most = e.line, n
			}
		}
		if best != "" {
			found[p.entry(best)] = true
		}
	}
	return found, nil
}

func (p *pass) readEvents(path string, file git.Entry) (events []event, err error) {
	s, err := readText(p.batch.Objects, file)
	for line := range strings.Lines(s) {
		if merge.IsEvent(line) {
			line = strings.TrimSpace(line)
			time, rest, _ := strings.Cut(line[len("- "):], " ")
			events = append(events, event{path, line, time, rest})
		}
	}
	return events, err
}

// maxComparisons bounds the pairs of lines that rewordedLines compares for one file.
const maxComparisons = 1 << 18

// rewordedLines returns the digests of the lines that c puts in place of forgotten ones, in
// a file that is only partly the note. Only a line that s removes can have been reworded.
func (p *pass) rewordedLines(s step, c git.Change, l lineage) (map[string]bool, error) {
	var sources []git.Entry
	for _, old := range p.changesToNote(s) {
		if old.Path == c.Path || c.Old.IsZero() && old.New.IsZero() {
			sources = append(sources, old.Old)
		}
	}
	if len(sources) == 0 && p.isLastPath(c.Path) { // s restores the note
		sources = slices.Collect(maps.Keys(l.versions))
	}
	before, noteIDs := map[string]bool{}, map[string]bool{}
	for _, file := range sources {
		content, err := readText(p.batch.Objects, file)
		if err != nil {
			return nil, err
		}
		maps.Copy(before, contentLines(content))
	}
	for file := range l.versions {
		content, err := readText(p.batch.Objects, file)
		if err != nil {
			return nil, err
		}
		noteIDs[idOf(content)] = true
	}
	isForgotten, err := p.forgottenLines(c.Path, l)
	if err != nil {
		return nil, err
	}
	content, err := readText(p.batch.Objects, c.New)
	if err != nil {
		return nil, err
	}
	after, id := contentLines(content), idOf(content)
	var removed [][]string
	for line := range before {
		if !after[line] && isForgotten(line) {
			removed = append(removed, wordsOf(line))
		}
	}
	maps.DeleteFunc(after, func(line string, _ bool) bool { return before[line] })
	if len(removed)*len(after) > maxComparisons {
		return nil, nil
	}
	found := map[string]bool{}
	for line := range after {
		words := wordsOf(line)
		if slices.ContainsFunc(removed, func(old []string) bool { return isRewording(old, words, id != "" && !noteIDs[id]) }) {
			found[p.entry(line)] = true
		}
	}
	return found, nil
}

// isRewording reports whether a line with words is an edit of the line with old. A file with
// another id may be a different note from the same template, so its line must have all of old.
func isRewording(old, words []string, hasOtherID bool) bool {
	shared := countShared(old, words)
	hasAll := shared > 0 && shared == len(old) && 2*shared >= len(words)
	hasMost := shared >= 2 && 2*shared > len(old) && 3*shared >= len(words)
	return hasAll || hasMost && !hasOtherID
}

// contentLines returns a note's trimmed lines, without the frontmatter that every note has.
func contentLines(note string) map[string]bool {
	_, body := text.Frontmatter(note)
	lines, offset := map[string]bool{}, 0
	for line := range strings.Lines(note) {
		if offset += len(line); offset > body || !isHeaderLine(line) {
			lines[strings.TrimSpace(line)] = true
		}
	}
	return lines
}

// wordsOf returns the distinct words of a line, folded and sorted.
func wordsOf(line string) []string {
	words := strings.FieldsFunc(fold(line), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) })
	slices.Sort(words)
	return slices.Compact(words)
}

// countShared returns how many of words are among others. Both are from wordsOf.
func countShared(words, others []string) (n int) {
	for _, word := range words {
		if _, ok := slices.BinarySearch(others, word); ok {
			n++
		}
	}
	return n
}
