package workspace

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

func isText(data []byte) bool { return bytes.IndexByte(data, 0) < 0 }

// textCache provides the content of the baseline's files, for diffs and merges. It stores only
// texts that are not in the project's history. It flushes nothing, because losing a text only
// turns a merge into a conflict.
type textCache struct {
	dir   string
	repos []*hostRepo
}

func (o *textCache) inHistory(id git.ID) bool {
	return slices.ContainsFunc(o.repos, func(r *hostRepo) bool { return r.has(id) })
}

func (o *textCache) keep(id git.ID, data []byte) {
	if !isText(data) || o.inHistory(id) {
		return
	}
	if _, kept := o.kept(id); !kept {
		_ = os.Mkdir(o.dir, 0o700)
		_ = os.WriteFile(filepath.Join(o.dir, id.String()), data, 0o600)
	}
}

func (o *textCache) kept(id git.ID) ([]byte, bool) {
	data, err := os.ReadFile(filepath.Join(o.dir, id.String()))
	return data, err == nil && git.BlobID(data) == id
}

// keepText stores a version that was computed on the host, such as a merge.
func (o *textCache) keepText(v version) {
	if v.isText {
		o.keep(v.ID, v.data)
	}
}

// content returns the blob with that ID, whether or not it is text.
func (o *textCache) content(id git.ID) ([]byte, bool) {
	for _, r := range o.repos {
		if r.has(id) {
			data, err := r.store().Blob(id)
			return data, err == nil
		}
	}
	return o.kept(id)
}

// version returns f with its text, if that is available.
func (o *textCache) version(f filetree.File) version {
	if f.IsZero() || f.Size > filetree.MaxText {
		return version{File: f}
	}
	data, ok := o.content(f.ID)
	return version{f, data, ok && isText(data)}
}

// prune deletes the texts that b does not refer to.
func (o *textCache) prune(b *baseline) {
	entries, _ := os.ReadDir(o.dir)
	unused := make(map[git.ID]bool, len(entries))
	for _, entry := range entries {
		unused[git.IDOrZero(entry.Name())] = true
	}
	for _, list := range [][]filetree.File{b.files, b.sending, b.versionLog} {
		for _, f := range list {
			delete(unused, f.ID)
		}
	}
	for id := range unused {
		_ = os.Remove(filepath.Join(o.dir, id.String()))
	}
}
