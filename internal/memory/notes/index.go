package notes

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
	"github.com/sandbox/sandbox/internal/text"
)

// Index holds every note of a vault, and resolves names to paths.
type Index struct {
	Notes []*Note // by path, without conflict copies

	files  []string // sorted; attachments and conflict copies too
	byPath map[string]*Note
	// Paths by the key of a file's name, of an id in frontmatter, and of an alias.
	byName, byID, byAlias map[string][]string
}

// Load reads the vault in dir.
func Load(dir string) (*Index, error) { return Reader{Dir: dir}.Load() }

// Load reads every note.
func (r Reader) Load() (*Index, error) {
	files, err := listFiles(nil, r.Dir, "")
	if err != nil {
		return nil, err
	}
	parsed := make([]*Note, len(files))
	err = r.readNotes(files, func() func(int, []byte) {
		return func(i int, data []byte) { parsed[i] = parse(files[i], data) }
	})
	return newIndex(files, parsed), err
}

func newIndex(files []string, parsed []*Note) *Index {
	x := &Index{files: slices.Sorted(slices.Values(files)), byPath: map[string]*Note{},
		byName: map[string][]string{}, byID: map[string][]string{}, byAlias: map[string][]string{}}
	for _, n := range parsed {
		if n != nil {
			x.byPath[n.Path] = n
		}
	}
	add := func(paths map[string][]string, name, p string) {
		if k := nameKey(name); len(paths[k]) == 0 || paths[k][len(paths[k])-1] != p {
			paths[k] = append(paths[k], p)
		}
	}
	for _, p := range x.files {
		add(x.byName, Name(p), p)
		if n := x.byPath[p]; n != nil && !isConflictCopy(p) {
			x.Notes = append(x.Notes, n)
			add(x.byID, n.ID, p)
			for _, alias := range n.Aliases {
				add(x.byAlias, alias, p)
			}
		}
	}
	return x
}

// nameKey makes names equal that differ only in case or in Unicode normalization.
func nameKey(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// resolve returns the files that a link in the note at from could mean: one,
// unless it is broken or ambiguous.
func (x *Index) resolve(from string, l link) []string {
	target := strings.TrimSuffix(linkPath(strings.TrimSuffix(l.target, "/")), "/"+indexName)
	if target == indexName && strings.Contains(from, "/") { // the one in the same folder
		target = "."
	}
	beside, fromTop := path.Join(path.Dir(from), target), path.Clean("/" + target)[1:]
	at := func(place string) []string {
		return x.named(place, func(p string) bool { return nameKey(p) == nameKey(place) })
	}
	var found []string
	switch {
	case strings.HasPrefix(target, "/"):
		found = at(fromTop)
	case strings.HasPrefix(target+"/", "./"), strings.HasPrefix(target+"/", "../"):
		found = at(beside)
	case l.markdown && len(at(beside)) > 0:
		found = at(beside)
	case strings.Contains(target, "/") && len(at(fromTop)) > 0:
		found = at(fromTop)
	default:
		found = x.named(target, func(p string) bool { return strings.HasSuffix(nameKey("/"+p), nameKey("/"+target)) })
		if len(found) == 0 && !l.markdown {
			if found = x.byID[nameKey(l.target)]; len(found) == 0 {
				found = x.byAlias[nameKey(l.target)]
			}
		}
	}
	if len(found) < 2 {
		return found
	}
	// A harness picks its note names without knowing the vault's, so prefer a target on
	// the same side of AgentFolder as the link.
	if near := slices.DeleteFunc(slices.Clone(found), func(p string) bool { return isHarnessNote(p) != isHarnessNote(from) }); len(near) > 0 {
		found = near
	}
	exact := slices.DeleteFunc(slices.Clone(found), func(p string) bool {
		return path.Base(p) != path.Base(l.target) && (Name(p) != path.Base(l.target) || !isNote(p))
	})
	if len(exact) == 1 {
		return exact
	}
	return found
}

// named returns the files with target's base name whose link path satisfies fits.
func (x *Index) named(target string, fits func(string) bool) []string {
	var found []string
	for _, p := range x.byName[nameKey(path.Base(target))] {
		if fits(linkPath(p)) {
			found = append(found, p)
		}
	}
	return found
}

// filesUnder returns the files in a folder, at any depth.
func (x *Index) filesUnder(dir string) []string {
	start, _ := slices.BinarySearch(x.files, dir+"/")
	end, _ := slices.BinarySearch(x.files, dir+"0") // the character after "/"
	return x.files[start:end]
}

// ErrNoNote reports a name that matches no note.
var ErrNoNote = errcode.NotFound.New("no note")

// SearchHint comes with ErrNoNote when no id is near the name.
const SearchHint = "look for it with `sandbox memory recall`"

// Find returns the path of the file that a person means by a path, id or alias.
func (x *Index) Find(name string) (string, error) {
	if _, ok := slices.BinarySearch(x.files, name); ok {
		return name, nil
	}
	if inner, ok := strings.CutPrefix(name, "[["); ok {
		name = wikiLink(strings.TrimSuffix(inner, "]]")).target
	}
	switch found := x.resolve("", link{target: name}); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		err := hint.WithDetail(fmt.Errorf("%q could mean %d notes", name, len(found)), strings.Join(found[:min(len(found), 10)], "\n"))
		return "", hint.With(err, "name one by its path")
	}
	err := fmt.Errorf("%w is called %q", ErrNoNote, name)
	var ids []string
	for _, n := range x.Notes {
		ids = append(ids, n.ID)
	}
	if nearest := suggest.Likely(name, ids); nearest != "" {
		return "", hint.With(err, "did you mean %q?", nearest)
	}
	return "", hint.With(err, SearchHint)
}

// Place is a line of a note.
type Place struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Page is a note with the lines that link to it.
type Page struct {
	ID        string   `json:"id"`
	Path      string   `json:"path"`
	Type      string   `json:"type"`
	Aliases   []string `json:"aliases"`
	Text      string   `json:"text"`
	Backlinks []Place  `json:"backlinks"`
}

// Show returns the note that name refers to, with its backlinks.
func (x *Index) Show(name string) (Page, error) {
	p, err := x.Find(name)
	if err != nil {
		return Page{}, err
	}
	n := x.byPath[p]
	if n == nil {
		return Page{}, hint.With(fmt.Errorf("%s is an attachment, not a note", p), "open it in a program of its own")
	}
	page := Page{n.ID, p, n.Type, append([]string{}, n.Aliases...), n.Text, []Place{}}
	for from, l := range x.links() {
		if from == n || !slices.Contains(l.targets, p) {
			continue
		}
		around, at := lineAt(from.source, l.start)
		if place := (Place{from.Path, l.line, excerpt(around, at, placeWidth)}); !slices.Contains(page.Backlinks, place) {
			page.Backlinks = append(page.Backlinks, place)
		}
	}
	return page, nil
}

type resolvedLink struct {
	link
	targets []string
}

// links yields every link in the vault, with the note that it is in.
func (x *Index) links() iter.Seq2[*Note, resolvedLink] {
	return func(yield func(*Note, resolvedLink) bool) {
		for _, n := range x.Notes {
			for _, l := range n.links {
				if !yield(n, resolvedLink{l, x.resolve(n.Path, l)}) {
					return
				}
			}
		}
	}
}

// lineAt returns the line around an offset in a note's source, made readable, and the offset within that line.
func lineAt(s string, offset int) (string, int) {
	start := strings.LastIndexByte(s[:offset], '\n') + 1
	line, _, _ := strings.Cut(s[start:], "\n")
	return text.Readable(line), len(text.Readable(s[start:offset]))
}

// placeWidth is enough bytes of a line to recognise it.
const placeWidth = 200

// excerpt shortens a line to the width in bytes that surrounds an offset.
func excerpt(line string, offset, width int) string {
	start := max(0, min(offset-width/4, len(line)-width))
	end := min(len(line), start+width)
	s := strings.TrimSpace(strings.ToValidUTF8(line[start:end], ""))
	if start > 0 {
		s = "…" + s
	}
	if end < len(line) {
		s += "…"
	}
	return s
}
