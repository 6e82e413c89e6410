package workspace

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/memory/git"
)

// maxText is the largest file that is compared or merged by line.
const maxText = 4 << 20

func isText(data []byte) bool { return bytes.IndexByte(data, 0) < 0 }

// originals has the text of the baseline's files, for diffs and merges. Most are
// in the project's history, and only the others are kept. None is flushed: one
// that is lost turns a merge into a conflict, and no worse.
type originals struct {
	dir   string
	repos []*git.Repo
}

func (w *Workspace) originals(repos []repo) *originals {
	o := &originals{dir: w.stateFile("originals")}
	_ = os.Mkdir(o.dir, 0o700)
	trees := []git.WorkTree{}
	for _, r := range repos {
		trees = append(trees, r.WorkTree)
	}
	if rules, outer := w.rules(); rules.Prefix != "" {
		trees = append(trees, outer)
	}
	for _, tree := range trees {
		if tree.Exotic() != "" {
			continue
		}
		if objects, err := tree.OpenObjects(); err == nil {
			o.repos = append(o.repos, objects)
		}
	}
	return o
}

func (o *originals) close() {
	for _, r := range o.repos {
		r.Close()
	}
}

func (o *originals) inHistory(id git.ID) bool {
	return slices.ContainsFunc(o.repos, func(r *git.Repo) bool { return r.Has(id) })
}

func (o *originals) keep(id git.ID, data []byte) {
	if o.inHistory(id) {
		return
	}
	if _, kept := o.kept(id); !kept && isText(data) {
		_ = os.WriteFile(filepath.Join(o.dir, id.String()), data, 0o600)
	}
}

func (o *originals) kept(id git.ID) ([]byte, bool) {
	data, err := os.ReadFile(filepath.Join(o.dir, id.String()))
	return data, err == nil && git.BlobID(data) == id
}

// text returns the content of f, which is empty if f is nothing.
func (o *originals) text(f file) ([]byte, bool) {
	if f.IsZero() || f.size > maxText {
		return nil, f.IsZero()
	}
	for _, r := range o.repos {
		if r.Has(f.ID) {
			data, err := r.Blob(f.ID)
			return data, err == nil && isText(data)
		}
	}
	return o.kept(f.ID)
}

// prune drops what b no longer has.
func (o *originals) prune(b *baseline) {
	entries, _ := os.ReadDir(o.dir)
	unused := make(map[git.ID]bool, len(entries))
	for _, entry := range entries {
		id, _ := git.ParseID(entry.Name())
		unused[id] = true
	}
	for _, list := range [][]file{b.files, b.sending} {
		for _, f := range list {
			delete(unused, f.ID)
		}
	}
	for id := range unused {
		_ = os.Remove(filepath.Join(o.dir, id.String()))
	}
}
