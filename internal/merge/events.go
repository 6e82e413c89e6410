package merge

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/text"
)

// IsEvent reports whether a line is a list item that starts with a timestamp. The
// timestamp identifies the event wherever a rollup or a merge has put it.
func IsEvent(line string) bool {
	const layout = "- 2006-01-02T15:04"
	_, err := time.Parse(layout, line[:min(len(line), len(layout))])
	return err == nil
}

var linkPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[\[[^]]*\]\]|\]\([^)]*\)`) })

// WithoutLinks returns an event with its link targets removed, so that the event
// still compares equal after a move has rewritten its links.
func WithoutLinks(event string) string { return linkPattern().ReplaceAllLiteralString(event, "[]") }

// entries yields the text and span of each entry. An entry is an event with its
// indented continuation lines, or any other single line.
func (v version) entries(yield func(string, span) bool) {
	for at := (span{}); at.end < len(v.keys); {
		at = span{at.end, at.end + 1}
		for goesOn := at.start >= v.body && IsEvent(v.keys[at.start]); goesOn && at.end < len(v.keys) && strings.HasPrefix(v.keys[at.end], "  "); {
			at.end++
		}
		if !yield(strings.Join(at.of(v.keys), "\n"), at) {
			return
		}
	}
}

// byEntry returns v with the lines of each event joined into one line.
func (v version) byEntry() version {
	joined := version{body: v.body}
	for entry, at := range v.entries {
		joined.lines, joined.keys = append(joined.lines, strings.Join(at.of(v.lines), "")), append(joined.keys, entry)
	}
	return joined
}

// lacksAnEventOf reports whether the first line of an event in base is not in v.
func (v version) lacksAnEventOf(base version) bool {
	has := make(map[string]bool, len(v.keys))
	for _, line := range v.keys {
		has[line] = true
	}
	return slices.ContainsFunc(base.keys, func(line string) bool { return !has[line] && IsEvent(line) })
}

type eventSet map[string]bool

func (v version) events() eventSet {
	events := eventSet{}
	for entry := range v.entries {
		if IsEvent(entry) {
			events[entry] = true
		}
	}
	return events
}

// without returns the lines of the entries that drop does not select.
func (v version) without(drop func(entry string) bool) (lines []string) {
	for entry, at := range v.entries {
		if !drop(entry) {
			lines = append(lines, at.of(v.lines)...)
		}
	}
	return lines
}

// hasBody reports whether anything but blank lines follows the frontmatter.
func (v version) hasBody() bool {
	return slices.ContainsFunc(v.keys[v.body:], func(line string) bool { return !isBlank(line) })
}

// onlyAdded returns a log's frontmatter and the entries added since base, or nil if none were.
func onlyAdded(base, edited []byte) []byte {
	before, _ := readVersion(base)
	after, format := readVersion(edited)
	old := map[string]int{}
	for entry := range before.part(span{before.body, len(before.keys)}).entries {
		old[entry]++
	}
	added := after.part(span{after.body, len(after.keys)}).without(func(entry string) bool {
		old[entry]--
		return old[entry] >= 0
	})
	if isBlank(strings.Join(added, "")) {
		return nil
	}
	return format.Encode(strings.Join(slices.Concat(after.lines[:after.body], added), ""))
}

// eventsIn returns the events in the old and in the new versions of the logs among changes.
func (m *merger) eventsIn(changes []git.Change) (before, after eventSet, err error) {
	sets := [2]eventSet{{}, {}}
	for _, c := range changes {
		for i, e := range []git.Entry{c.Old, c.New} {
			if !e.IsFile() || m.rules.KindOf(c.Path) != Log {
				continue
			}
			data, err := m.batch.Blob(e.ID)
			if err != nil {
				return nil, nil, err
			}
			v, _ := readVersion(data)
			maps.Copy(sets[i], v.events())
		}
	}
	return sets[0], sets[1], nil
}

// eventChanges is how one side changed events, across all logs.
type eventChanges struct {
	tip     git.ID
	deleted eventSet
	mended  map[string]string // the new text of each event whose links have changed
}

func (m *merger) eventChangesOf(s side, base, tip git.ID) (eventChanges, error) {
	before, after, err := m.eventsIn(slices.Collect(maps.Values(s)))
	if err == nil && base.IsZero() { // the other history may have begun as a copy of these files
		before, err = m.eventsReplaced(tip)
	}
	result := eventChanges{tip, eventSet{}, map[string]string{}}
	lost := map[string]string{}
	for event := range before {
		if !after[event] {
			result.deleted[event] = true
		}
	}
	for _, event := range slices.Sorted(maps.Keys(result.deleted)) {
		lost[WithoutLinks(event)] = event
	}
	if len(lost) == 0 {
		return result, err
	}
	for _, event := range slices.Sorted(maps.Keys(after)) {
		if old, ok := lost[WithoutLinks(event)]; ok && !before[event] {
			result.mended[old] = event
		}
	}
	return result, err
}

// eventsReplaced returns each event that a commit up to tip has taken out of a log.
func (m *merger) eventsReplaced(tip git.ID) (eventSet, error) {
	events := eventSet{}
	return events, m.batch.Log(tip, func(c git.Commit) (bool, error) {
		if len(c.Parents) != 1 {
			return true, nil
		}
		changes, err := m.batch.DiffCommits(c.Parents[0], c.ID)
		if err != nil {
			return false, err
		}
		before, after, err := m.eventsIn(slices.DeleteFunc(changes, func(c git.Change) bool { return c.Old.IsZero() }))
		maps.DeleteFunc(before, func(event string, _ bool) bool { return after[event] })
		maps.Copy(events, before)
		return true, err
	})
}

// dropDeletedEvents removes from the merged logs the events that either side has
// deleted. The other side may have rolled those events up, or rewritten their links.
func (m *merger) dropDeletedEvents(ours, theirs side, base, ourTip, theirTip git.ID) error {
	if !m.changesALog(ours) || !m.changesALog(theirs) {
		return nil
	}
	our, err := m.eventChangesOf(ours, base, ourTip)
	if err != nil {
		return err
	}
	their, err := m.eventChangesOf(theirs, base, theirTip)
	if err != nil || len(our.deleted)+len(their.deleted) == 0 {
		return err
	}
	merged := maps.Clone(theirs)
	for p, e := range m.edits {
		merged[p] = git.Change{Path: p, New: e}
	}
	dead := eventSet{}
	for _, sides := range [][2]eventChanges{{our, their}, {their, our}} {
		if err := m.findDeleted(dead, merged, sides[0], sides[1]); err != nil {
			return err
		}
	}
	for p, c := range merged {
		if len(dead) == 0 || !c.New.IsFile() || m.rules.KindOf(p) != Log {
			continue
		}
		data, err := m.batch.Blob(c.New.ID)
		if err != nil {
			return err
		}
		s, format := text.Decode(data)
		if kept := strings.Join(newVersion(s).without(func(entry string) bool { return dead[entry] }), ""); kept != s {
			if m.edits[p], err = putFile(m.batch, c.New, format.Encode(kept)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *merger) changesALog(s side) bool {
	for p := range s {
		if m.rules.KindOf(p) == Log {
			return true
		}
	}
	return false
}

// findDeleted adds to dead the events of merged that deleter has deleted.
func (m *merger) findDeleted(dead eventSet, merged side, deleter, other eventChanges) error {
	_, present, err := m.eventsIn(slices.Collect(maps.Values(merged)))
	var alive eventSet
	for event := range deleter.deleted {
		forms := []string{event}
		if _, reworded := deleter.mended[event]; !reworded && other.mended[event] != "" {
			forms = append(forms, other.mended[event])
		}
		if err != nil || !slices.ContainsFunc(forms, func(form string) bool { return present[form] }) {
			continue
		}
		if alive == nil { // deleter may have deleted only a duplicate, so check all of its logs
			var files []git.Change
			if files, err = m.batch.DiffCommits(git.ID{}, deleter.tip); err == nil {
				_, alive, err = m.eventsIn(files)
			}
		}
		for _, form := range forms {
			if !alive[event] && !alive[form] {
				dead[form] = true
			}
		}
	}
	return err
}
