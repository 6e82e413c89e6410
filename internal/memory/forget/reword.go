package forget

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

// event is the first line of a timeline event, and the file that holds it.
type event struct{ path, line string }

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
		key, time := merge.WithoutLinks(e.line), strings.Fields(e.line)[1]
		if kept[key] = true; !existed[key] {
			addedAt[time] = append(addedAt[time], e)
		}
	}
	found := map[string]bool{}
	for _, old := range before {
		if kept[merge.WithoutLinks(old.line)] || !forgotten[p.entry(old.line)] {
			continue
		}
		fields, best, most := strings.Fields(old.line), "", -1
		for _, e := range addedAt[fields[1]] {
			if n := countShared(fields[2:], strings.Fields(e.line)); n > most && (e.path == old.path || 2*n > len(fields[2:])) {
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
	s, err := p.readText(file)
	for line := range strings.Lines(s) {
		if merge.IsEvent(line) {
			events = append(events, event{path, strings.TrimSpace(line)})
		}
	}
	return events, err
}

// readText returns a file's text, or "" if the entry is not a file.
func (p *pass) readText(file git.Entry) (string, error) {
	if !file.IsFile() {
		return "", nil
	}
	data, err := p.batch.Blob(file.ID)
	return text.Read(data), err
}

// countShared returns how many of words are among others.
func countShared(words, others []string) (n int) {
	for _, word := range words {
		if slices.Contains(others, word) {
			n++
		}
	}
	return n
}
