package forget

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

// share says how much of a file belongs to the forgotten note.
type share int

const (
	none share = iota
	part       // the file mixes lines of the note with a stale clone's own lines
	whole
)

// lineage tracks the forgotten note up to one commit. Commits share the maps, so
// they are copied before any change.
type lineage struct {
	files    map[string]share
	versions map[git.Entry]bool // every version of the note so far
	entries  map[string]bool    // Rule.Entries, and the digests of what the note's lines were reworded to
}

func union[K comparable](set, more map[K]bool) map[K]bool {
	for key := range more {
		if !set[key] {
			all := maps.Clone(more)
			maps.Copy(all, set)
			return all
		}
	}
	return set
}

// follow returns the lineage of s, given that of its first parent.
func (p *pass) follow(s step, l lineage) (lineage, error) {
	if p.Path == "" {
		return l, nil
	}
	if l.entries == nil {
		l.entries = p.entries
	}
	for _, id := range s.Parents[min(1, len(s.Parents)):] {
		l.versions, l.entries = union(l.versions, p.commits[id].versions), union(l.entries, p.commits[id].entries)
	}
	versions := l.versions
	var mixed []git.Change
	for _, c := range s.diffs[0] {
		is, err := p.shareOf(s, c, versions)
		if err != nil {
			return l, err
		}
		if is != l.files[c.Path] {
			l.files = maps.Collect(maps.All(l.files))
			if l.files[c.Path] = is; is == none {
				delete(l.files, c.Path)
			}
		}
		if is == whole && c.New.IsFile() {
			l.versions = union(l.versions, map[git.Entry]bool{c.New: true})
		} else if is == part {
			mixed = append(mixed, c)
		}
	}
	if len(s.Parents) != 1 { // a merge takes its lines from its parents
		return l, nil
	}
	for _, c := range mixed {
		lines, err := p.rewordedLines(s, c, l)
		if err != nil {
			return l, err
		}
		l.entries = union(l.entries, lines)
	}
	events, err := p.rewordedEvents(s, l.entries)
	l.entries = union(l.entries, events)
	return l, err
}

func (p *pass) shareOf(s step, c git.Change, versions map[git.Entry]bool) (share, error) {
	if c.New.IsZero() {
		return none, nil
	}
	for i, parent := range s.Parents {
		if _, changed := s.diffs[i].at(c.Path); !changed {
			return p.commits[parent].files[c.Path], nil
		}
	}
	if !s.creates(c.Path) {
		return p.inherited(s, c.Path), nil
	}
	if isNote, err := p.isOrigin(s, c.Path); err != nil || isNote {
		return whole, err
	}
	if original, ok := git.ConflictOf(c.Path); ok {
		for i, parent := range s.Parents {
			if lost, _ := s.diffs[i].at(original); lost.Old.ID == c.New.ID {
				return p.commits[parent].files[original], nil
			}
		}
		if isNote, err := p.isOrigin(s, original); err != nil || isNote {
			return whole, err
		}
		if was := p.inherited(s, original); was != none {
			return was, nil
		}
	}
	if len(s.Parents) == 0 {
		return none, nil
	}
	return p.shareOfNew(s, c, versions)
}

// inherited returns the share of the file at path in the parents of s. Merging the
// note with another note at that path gives a file that is only part.
func (p *pass) inherited(s step, path string) share {
	least, most := whole, none
	for i, parent := range s.Parents {
		if c, changed := s.diffs[i].at(path); !changed || !c.Old.IsZero() {
			was := p.commits[parent].files[path]
			least, most = min(least, was), max(most, was)
		}
	}
	if least < most && !notes.InTimeline(path) {
		return part
	}
	return most
}

// shareOfNew returns the share of a new file that the rule does not list. The file descends
// from the note if s moved the note there, or restored a version of the note at its last path.
func (p *pass) shareOfNew(s step, c git.Change, versions map[git.Entry]bool) (share, error) {
	from, err := p.movedNote(s, c)
	if err != nil {
		return none, err
	}
	was := p.commits[s.Parents[0]].files[from]
	if was == none && p.isLastPath(c.Path) {
		for version := range versions {
			// Give the version no path, so that an equal file name does not count as similarity.
			if at, err := merge.Closest(s.objects, c.Path, c.New, []git.Change{{Old: version}}); err != nil {
				return none, err
			} else if at >= 0 {
				from, was = c.Path, whole
				break
			}
		}
	}
	if was != whole || notes.InTimeline(from) && notes.InTimeline(c.Path) {
		return was, nil
	}
	if own, err := p.ownLines(c.Path, c.New, lineage{versions: versions}); err != nil || own == nil {
		return whole, err
	}
	return part, nil
}

// movedNote returns the path from which s moved the file that c adds, or "". It looks only
// if s deletes a file of the note.
func (p *pass) movedNote(s step, c git.Change) (string, error) {
	deleted := slices.DeleteFunc(p.changesToNote(s), func(old git.Change) bool { return !old.New.IsZero() })
	if len(deleted) == 0 {
		return "", nil
	}
	if from, err := s.movedFrom(s.diffs[0], c); err != nil || from != "" {
		return from, err
	}
	for _, old := range deleted {
		if same, err := s.keepsID(old, c); err != nil || same {
			return old.Path, err
		}
	}
	return "", nil
}

// changesToNote returns the changes of s to the note's files in its first parent.
func (p *pass) changesToNote(s step) (changes []git.Change) {
	for _, path := range slices.Sorted(maps.Keys(p.commits[s.Parents[0]].files)) {
		if c, changed := s.diffs[0].at(path); changed {
			changes = append(changes, c)
		}
	}
	return changes
}

// forgottenLines returns a test for the lines of a file at path that a version of the
// note had, or that are rewordings of those.
func (p *pass) forgottenLines(path string, l lineage) (func(line string) bool, error) {
	forgotten := map[string]bool{}
	for version := range l.versions {
		content, err := readText(p.batch.Objects, version)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(content) {
			line = strings.TrimSpace(line)
			forgotten[line], forgotten[merge.WithoutLinks(line)] = true, true
		}
	}
	return func(line string) bool {
		key := strings.TrimSpace(text.Readable(line))
		if strings.Contains(key, notes.Name(path)) { // a move rewrites the note's links to itself
			key = merge.WithoutLinks(key)
		}
		return forgotten[key] || l.entries[p.entry(line)]
	}, nil
}

// ownLines returns a file without its forgotten lines, or nil if no content is left. The
// frontmatter stays well formed.
func (p *pass) ownLines(path string, file git.Entry, l lineage) ([]byte, error) {
	if !file.IsFile() {
		return nil, nil
	}
	isForgotten, err := p.forgottenLines(path, l)
	if err != nil {
		return nil, err
	}
	data, err := p.batch.Blob(file.ID)
	s, format := text.Decode(data)
	if err != nil || strings.Contains(s, "\x00") {
		return nil, err
	}
	_, body := text.Frontmatter(s)
	var kept strings.Builder
	offset, hasOwn := 0, false
	for line := range strings.Lines(s) {
		isForm := strings.TrimSpace(line) == "" || offset < body && isHeaderLine(line)
		isOwn := !isForm && !isForgotten(line)
		if offset, hasOwn = offset+len(line), hasOwn || isOwn; isForm || isOwn {
			kept.WriteString(line)
		}
	}
	if !hasOwn {
		return nil, nil
	}
	return format.Encode(kept.String()), nil
}
