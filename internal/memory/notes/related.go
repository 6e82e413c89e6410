package notes

import (
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/words"
)

// Related returns, sorted, the notes that have over half the text of the note at p,
// and the other files in its folder if it is an _index.md.
func (x *Index) Related(p string) (paths []string) {
	if dir := path.Dir(p); linkPath(p) == dir {
		paths = slices.Clone(x.filesUnder(dir))
	}
	if at := slices.IndexFunc(x.Notes, func(n *Note) bool { return n.Path == p }); at >= 0 {
		wanted, size := x.Notes[at].proseLines(), 0
		for line := range wanted {
			size += len(line)
		}
		for _, n := range x.Notes {
			shared := 0
			for line := range n.proseLines() {
				if wanted[line] {
					shared += len(line)
				}
			}
			if 2*shared > size || n.Text == x.Notes[at].Text {
				paths = append(paths, n.Path)
			}
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(other string) bool { return other == p })
}

func (n *Note) proseLines() map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(n.Body()) {
		if strings.ContainsFunc(line, words.IsLetter) {
			lines[strings.TrimSpace(line)] = true
		}
	}
	return lines
}
