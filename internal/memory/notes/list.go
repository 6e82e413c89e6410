package notes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/words"
)

// Entry is a note in a list.
type Entry struct {
	ID      string   `json:"id"`
	Path    string   `json:"path"`
	Type    string   `json:"type"`
	Aliases []string `json:"aliases"`
	Title   string   `json:"title"` // from the frontmatter, else its first line
}

// List returns the notes below a folder, sorted by path, or all notes if folder is
// "". The end of a folder's path is enough: "people" means entities/people.
func (x *Index) List(folder string) ([]Entry, error) {
	if clean := path.Clean(folder); clean == ".." || strings.HasPrefix(clean, "../") {
		return nil, hint.With(fmt.Errorf("%q is outside the vault", folder), "`sandbox memory ls` lists every note")
	}
	entries, inside := []Entry{}, nameKey(path.Clean("/"+folder)+"/")
	holds := func(p string) bool { return inside == "//" || strings.Contains(nameKey("/"+p), inside) }
	if len(x.filesUnder(path.Clean(folder))) > 0 {
		holds = func(p string) bool { return strings.HasPrefix(p, path.Clean(folder)+"/") }
	}
	for _, n := range x.Notes {
		if holds(n.Path) {
			entries = append(entries, Entry{n.ID, n.Path, n.Type, append([]string{}, n.Aliases...), n.title()})
		}
	}
	if !slices.ContainsFunc(x.files, holds) && !slices.ContainsFunc(Folders(), func(dir string) bool { return holds(dir + "/") }) {
		return nil, hint.With(fmt.Errorf("the vault has no folder %q", folder), "`sandbox memory ls` lists every note")
	}
	return entries, nil
}

// withoutComments returns s without its HTML comments. One that is never closed stays.
func withoutComments(s string) string {
	var kept strings.Builder
	for {
		before, rest, _ := strings.Cut(s, "<!--")
		_, after, isClosed := strings.Cut(rest, "-->")
		if !isClosed {
			return kept.String() + s
		}
		kept.WriteString(before)
		s = after
	}
}

func (n *Note) title() string {
	const width = 80
	title := cmp.Or(n.fields["title"].value(), n.fields["description"].value())
	for line := range strings.Lines(withoutComments(n.Body())) {
		if title != "" {
			break
		}
		if strings.ContainsFunc(line, words.IsLetter) {
			title = strings.TrimLeft(line, "#->* \t")
		}
	}
	return excerpt(strings.Join(strings.Fields(title), " "), 0, width)
}
