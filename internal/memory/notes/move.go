package notes

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/text"
)

// Edits is a change to a vault, to be made all at once.
type Edits struct {
	Moves  map[string]string // old path to new path; a rollup maps several to one
	Writes map[string][]byte // new content, by the path after the moves
	Links  int               // how many links were rewritten
}

// Move plans to rename a note or attachment and rewrite the links to it. The destination is a new
// name, a path, or a folder to move it into. Moving a folder's _index.md moves the whole folder.
func (x *Index) Move(name, destination string) (from, to string, edits Edits, err error) {
	if from, err = x.Find(name); err != nil {
		return "", "", Edits{}, err
	}
	if to, err = x.destination(from, destination); err != nil {
		return "", "", Edits{}, err
	}
	moves := map[string]string{from: to}
	if isFolderNote(from) {
		for _, p := range x.filesUnder(linkPath(from)) {
			moves[p] = linkPath(to) + strings.TrimPrefix(p, linkPath(from))
		}
	}
	texts, mended := x.relink(moves)
	for old, p := range moves {
		n := x.byPath[old]
		if n == nil {
			continue
		}
		s := cmp.Or(texts[old], n.source)
		if nameKey(n.ID) == nameKey(Name(old)) && Name(p) != Name(old) {
			s = n.setField(s, "id", Name(p))
		}
		if status := statusByPlace(p); status != "" {
			s = n.setField(s, "status", status)
		}
		texts[old] = s
	}
	return from, to, x.edits(moves, texts, mended), nil
}

func (x *Index) edits(moves, texts map[string]string, mended int) Edits {
	edits := Edits{moves, map[string][]byte{}, mended}
	for old, s := range texts {
		if n := x.byPath[old]; s != n.source {
			edits.Writes[cmp.Or(moves[old], old)] = n.format.Encode(s)
		}
	}
	return edits
}

func isFolderNote(p string) bool { return isNote(p) && linkPath(p) == path.Dir(p) }

func (x *Index) destination(from, typed string) (string, error) {
	place := path.Clean(typed)
	switch {
	case strings.HasSuffix(typed, "/"), place == ".", strings.Contains(place, "/") && (len(x.filesUnder(place)) > 0 || slices.Contains(Folders(), place)):
		place = path.Join(place, Name(from))
	case !strings.Contains(typed, "/"):
		place = path.Join(path.Dir(linkPath(from)), typed)
	}
	to := place
	switch {
	case isFolderNote(from):
		to = path.Join(linkPath(place), path.Base(from))
	case isNote(from) && !isNote(place), !isNote(from) && path.Ext(place) == "":
		to += path.Ext(from)
	}
	others := slices.DeleteFunc(slices.Concat(x.byName[nameKey(Name(to))], x.byID[nameKey(Name(to))]), func(p string) bool {
		return p == from || p != to && nameKey(Name(to)) == nameKey(Name(from)) // the name is a duplicate already, and the move does not change that
	})
	switch {
	case typed == "" || typed == ".." || !safefs.ValidPath(to) || strings.Contains("/"+to, "/."):
		return "", hint.With(fmt.Errorf("%q is not a place for a note", typed), "give a new name, or a path from the top of the vault such as knowledge/facts/")
	case strings.ContainsAny(to, "[]|#^`\\") || strings.ContainsFunc(to, unicode.IsControl) || Name(to) != strings.TrimSpace(Name(to)):
		return "", hint.With(fmt.Errorf("no link could name %q", typed), "leave out [ ] | # ^ ` \\ and spaces at either end")
	case to == from:
		return "", hint.With(fmt.Errorf("%s is already there", from), "give another name or folder")
	case len(others) > 0:
		return "", hint.With(fmt.Errorf("the name %q is taken by %s", Name(to), others[0]), "choose another, or move that one first")
	case len(x.filesUnder(to)) > 0, isFolderNote(from) && (len(x.filesUnder(linkPath(to))) > 0 || strings.HasPrefix(to, linkPath(from)+"/")):
		return "", hint.With(fmt.Errorf("the folder %s is in the way", linkPath(to)), "choose another name")
	}
	for dir := path.Dir(to); dir != "."; dir = path.Dir(dir) {
		if _, isFile := slices.BinarySearch(x.files, dir); isFile {
			return "", hint.With(fmt.Errorf("%s is a file, not a folder", dir), "choose another place")
		}
	}
	return to, nil
}

// relink rewrites links so that each has the same target after the moves. It returns
// the changed texts by their current path. Labels and headings in links are kept.
func (x *Index) relink(moves map[string]string) (texts map[string]string, mended int) {
	after := x.moved(moves)
	texts = map[string]string{}
	for _, n := range x.Notes {
		var s strings.Builder
		from, copied := cmp.Or(moves[n.Path], n.Path), 0
		for _, l := range n.links {
			now := x.resolve(n.Path, l)
			if len(now) != 1 {
				continue
			}
			target := cmp.Or(moves[now[0]], now[0])
			if !slices.Equal(after.resolve(from, l), []string{target}) {
				spelled, _ := text.Spell(after.formatLink(from, target, l), n.source)
				s.WriteString(n.source[copied:l.start] + spelled)
				copied = l.end
				mended++
			}
		}
		if copied > 0 {
			texts[n.Path] = s.String() + n.source[copied:]
		}
	}
	return texts, mended
}

// moved returns the index as it will be after the moves.
func (x *Index) moved(moves map[string]string) *Index {
	var files []string
	var notes []*Note
	for _, old := range x.files {
		p := cmp.Or(moves[old], old)
		files = append(files, p)
		if n := x.byPath[old]; n != nil && p != old {
			n = &Note{Path: p, ID: n.ID, Aliases: n.Aliases}
			if nameKey(n.ID) == nameKey(Name(old)) {
				n.ID = Name(p)
			}
			notes = append(notes, n)
		} else {
			notes = append(notes, n)
		}
	}
	slices.Sort(files)
	return newIndex(slices.Compact(files), notes)
}

// formatLink returns the text for a link from a note to target, in the same style as like.
func (x *Index) formatLink(from, target string, like link) string {
	name := linkPath(target)
	if isNote(like.target) && (like.markdown || !isFolderNote(target)) {
		name = target
	}
	if like.markdown {
		relative, _ := filepath.Rel(path.Dir(from), name) // both start at the top
		return (&url.URL{Path: relative}).String()
	}
	parts := strings.Split(name, "/")
	for n := min(len(parts), strings.Count(like.target, "/")+1); n <= len(parts); n++ {
		if s := path.Join(parts[len(parts)-n:]...); slices.Equal(x.resolve(from, link{target: s}), []string{target}) {
			return s
		}
	}
	return "/" + target
}
