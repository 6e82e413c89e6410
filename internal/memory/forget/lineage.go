package forget

import (
	"maps"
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
		}
	}
	if len(s.Parents) != 1 { // a merge takes its lines from its parents
		return l, nil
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
	var from string
	for path := range p.commits[s.Parents[0]].files {
		if old, changed := s.diffs[0].at(path); changed && old.New.IsZero() {
			var err error
			if from, err = s.movedFrom(s.diffs[0], c); err != nil {
				return none, err
			}
			break
		}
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
	if own, err := p.ownLines(c.Path, c.New, versions); err != nil || own == nil {
		return whole, err
	}
	return part, nil
}

// ownLines returns a file without the lines that any version of the note had, or nil
// if no content is left. The frontmatter stays well formed.
func (p *pass) ownLines(path string, file git.Entry, versions map[git.Entry]bool) ([]byte, error) {
	if !file.IsFile() {
		return nil, nil
	}
	// A move rewrites the note's links to itself.
	key := func(line string) string {
		if line = strings.TrimSpace(text.Readable(line)); strings.Contains(line, notes.Name(path)) {
			return merge.WithoutLinks(line)
		}
		return line
	}
	forgotten := map[string]bool{}
	for version := range versions {
		data, err := p.batch.Blob(version.ID)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text.Read(data)) {
			line = strings.TrimSpace(line)
			forgotten[line], forgotten[merge.WithoutLinks(line)] = true, true
		}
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
		isOwn := !isForm && !forgotten[key(line)]
		if offset, hasOwn = offset+len(line), hasOwn || isOwn; isForm || isOwn {
			kept.WriteString(line)
		}
	}
	if !hasOwn {
		return nil, nil
	}
	return format.Encode(kept.String()), nil
}
