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

// originals has the text of the baseline's files, for diffs and merges. Most are
// in the project's history, and only the others are kept. None is flushed: one
// that is lost turns a merge into a conflict, and no worse.
type originals struct {
	dir   string
	repos []*hostRepo
}

func (o *originals) inHistory(id git.ID) bool {
	return slices.ContainsFunc(o.repos, func(r *hostRepo) bool { return r.has(id) })
}

func (o *originals) keep(id git.ID, data []byte) {
	if !isText(data) || o.inHistory(id) {
		return
	}
	if _, kept := o.kept(id); !kept {
		_ = os.Mkdir(o.dir, 0o700)
		_ = os.WriteFile(filepath.Join(o.dir, id.String()), data, 0o600)
	}
}

func (o *originals) kept(id git.ID) ([]byte, bool) {
	data, err := os.ReadFile(filepath.Join(o.dir, id.String()))
	return data, err == nil && git.BlobID(data) == id
}

// keepText keeps a version that has been made here, as by a merge.
func (o *originals) keepText(v version) {
	if v.isText {
		o.keep(v.ID, v.data)
	}
}

// content returns what has that ID, whether it is text or not.
func (o *originals) content(id git.ID) ([]byte, bool) {
	for _, r := range o.repos {
		if r.has(id) {
			data, err := r.store().Blob(id)
			return data, err == nil
		}
	}
	return o.kept(id)
}

// version returns f with its text, if it has one that is known.
func (o *originals) version(f filetree.File) version {
	if f.IsZero() || f.Size > filetree.MaxText {
		return version{File: f}
	}
	data, ok := o.content(f.ID)
	return version{f, data, ok && isText(data)}
}

// prune drops what b no longer has.
func (o *originals) prune(b *baseline) {
	entries, _ := os.ReadDir(o.dir)
	unused := make(map[git.ID]bool, len(entries))
	for _, entry := range entries {
		unused[git.IDOrZero(entry.Name())] = true
	}
	for _, list := range [][]filetree.File{b.files, b.sending, b.trail} {
		for _, f := range list {
			delete(unused, f.ID)
		}
	}
	for id := range unused {
		_ = os.Remove(filepath.Join(o.dir, id.String()))
	}
}
