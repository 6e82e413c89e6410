package notes

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/text"
)

const (
	day        = 24 * time.Hour
	hourLayout = "2006-01-02T15"
)

// EventPath returns the note for events at t. The timeline is in UTC, so that
// machines in different zones write one sequence.
func EventPath(t time.Time) string {
	return "timeline/raw/" + t.UTC().Format(hourLayout) + "-events.md"
}

// AddEvent appends an event to old, the content of the note at EventPath(t). It
// returns the new content and the event's line number.
func AddEvent(old []byte, t time.Time, event string) (data []byte, line int) {
	s, format := text.Decode(old)
	s = text.Terminated(cmp.Or(s, header(Name(EventPath(t)), "timeline")))
	// The indent keeps an event of several lines one item of the list.
	event = strings.NewReplacer("\r\n", "\n  ", "\n", "\n  ").Replace(strings.TrimSpace(event))
	event, _ = text.Spell(event, s)
	return format.Encode(fmt.Sprintf("%s- %s %s\n", s, t.UTC().Format(time.RFC3339), event)), strings.Count(s, "\n") + 1
}

// level is a folder of the timeline.
type level struct {
	folder string
	keep   time.Duration          // after the end of a note's period
	name   func(time.Time) string // of the note for a moment
}

func levels() []level {
	format := func(layout string) func(time.Time) string {
		return func(t time.Time) string { return t.Format(layout) }
	}
	return []level{
		{"raw", day, nil},
		{"hourly", 7 * day, format(hourLayout)},
		{"daily", 31 * day, format(time.DateOnly)},
		{"weekly", 183 * day, func(t time.Time) string {
			year, week := t.ISOWeek()
			return fmt.Sprintf("%d-W%02d", year, week)
		}},
		{"monthly", 0, format("2006-01")},
	}
}

// period parses the date at the start of a note's name. It returns a moment in that
// period, and the finest level whose notes cover such a period.
func period(name string) (moment time.Time, finest int, ok bool) {
	prefix := func(layout string) bool {
		var err error
		moment, err = time.Parse(layout, name[:min(len(name), len(layout))])
		return err == nil
	}
	var year, week int
	switch _, err := fmt.Sscanf(name, "%4d-W%2d", &year, &week); {
	case prefix(hourLayout):
		return moment, 1, true
	case prefix(time.DateOnly):
		return moment.Add(day - time.Hour), 2, true
	case err == nil && week >= 1 && week <= 53:
		// A week belongs to the month of its Thursday, as it does to the year.
		fourth := time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)
		return fourth.AddDate(0, 0, 3-(int(fourth.Weekday())+6)%7+7*(week-1)), 3, true
	}
	return time.Time{}, 0, false
}

// Fold is a group of timeline notes that a rollup merges into one.
type Fold struct {
	Into string   `json:"into"`
	From []string `json:"from"`
}

// Folds returns what a rollup at now would do, and the notes that it must skip
// because their names have no date.
func (x *Index) Folds(now time.Time) (folds []Fold, undated []string) {
	all, sources := levels(), map[string][]string{}
	moments := map[string]time.Time{}
	for at, l := range all[:len(all)-1] {
		for _, p := range x.filesUnder("timeline/" + l.folder) {
			if x.byPath[p] == nil || isConflictCopy(p) {
				continue
			}
			moment, finest, ok := period(Name(p))
			if !ok {
				undated = append(undated, p)
				continue
			}
			to := at
			for to < len(all)-1 && now.Sub(moment) > all[to].keep+time.Hour {
				to++
			}
			if to > at && to >= finest {
				into := path.Join("timeline", all[to].folder, all[to].name(moment)+".md")
				sources[into], moments[p] = append(sources[into], p), moment
			}
		}
	}
	folds = []Fold{}
	for _, into := range slices.Sorted(maps.Keys(sources)) {
		slices.SortStableFunc(sources[into], func(a, b string) int { return moments[a].Compare(moments[b]) })
		folds = append(folds, Fold{into, sources[into]})
	}
	return folds, undated
}

// Rollup returns the edits that carry out the folds and rewrite links to the merged notes.
// Every line is kept, unless summarise is set, whose result then replaces the entries.
func (x *Index) Rollup(folds []Fold, summarise func(into, entries string) (string, error)) (Edits, error) {
	moves := map[string]string{}
	for _, f := range folds {
		for _, p := range f.From {
			moves[p] = f.Into
		}
	}
	texts, mended := x.relink(moves)
	edits := x.edits(moves, texts, mended)
	for _, f := range folds {
		s, format := header(Name(f.Into), "timeline"), text.Format{}
		if n := x.byPath[f.Into]; n != nil {
			s, format = text.Terminated(cmp.Or(texts[f.Into], n.source, s)), n.format
		}
		entries := ""
		for _, p := range f.From {
			entries += x.byPath[p].entries(cmp.Or(texts[p], x.byPath[p].source), s+entries)
		}
		if summarise != nil && entries != "" {
			var err error
			if entries, err = summarise(f.Into, text.Readable(entries)); err != nil {
				return Edits{}, err
			}
			entries, _ = text.Spell(entries, s)
		}
		edits.Writes[f.Into] = format.Encode(s + text.Terminated(entries))
	}
	return edits, nil
}

// entries returns the text that n, whose content is s, adds to a rollup that holds have.
func (n *Note) entries(s, have string) string {
	block, start := text.Frontmatter(s)
	body := text.Terminated(s[start:])
	if isEvent(body) {
		// A merge brings a folded note back when another machine has added to it.
		fresh := body
		for line := range strings.Lines(body) {
			if !strings.Contains(have, "\n"+body[:len(body)-len(fresh)+len(line)]) {
				break
			}
			fresh = fresh[len(line):]
		}
		if fresh == "" || isEvent(fresh) {
			body = fresh
		}
	}
	var kept strings.Builder
	for line := range strings.Lines(block) {
		if s := strings.TrimSpace(line); s != "id: "+scalar(Name(n.Path)) && s != "type: timeline" && s != "aliases: []" {
			kept.WriteString("> " + line)
		}
	}
	if kept.Len() > 0 {
		body = kept.String() + "\n" + body
	}
	if body == "" || isEvent(body) || strings.HasPrefix(body, "\n## ") {
		return body
	}
	return "\n## " + Name(n.Path) + "\n\n" + body + "\n" // only the note's name dates this text
}

// isEvent reports whether s starts as AddEvent writes.
func isEvent(s string) bool {
	const layout = "- 2006-01-02T15:04:05Z"
	_, err := time.Parse(layout, s[:min(len(s), len(layout))])
	return err == nil
}
