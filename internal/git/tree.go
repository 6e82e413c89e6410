package git

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/safefs"
)

// Change is a difference at one path. Neither side is ever a directory.
type Change struct {
	Path     string
	Old, New Entry
}

// Diff returns the changes that lead from one tree to another, sorted by path.
func (o Objects) Diff(from, to ID) ([]Change, error) { return o.diff(nil, "", from, to) }

// DiffCommits is Diff for the trees of two commits.
func (o Objects) DiffCommits(from, to ID) ([]Change, error) {
	before, err := o.Commit(from)
	if err != nil {
		return nil, err
	}
	after, err := o.Commit(to)
	if err != nil {
		return nil, err
	}
	return o.Diff(before.Tree, after.Tree)
}

func (o Objects) diff(changes []Change, dir string, from, to ID) ([]Change, error) {
	if from == to {
		return changes, nil
	}
	before, err := o.tree(from)
	if err != nil {
		return nil, err
	}
	after, err := o.tree(to)
	if err != nil {
		return nil, err
	}
	for was, is := range pairs(before, after) {
		switch name := cmp.Or(was.name, is.name); {
		case was == is:
		case was.isDir() || is.isDir():
			if changes, err = o.diff(changes, dir+name+"/", was.ID, is.ID); err != nil {
				return nil, err
			}
		default:
			changes = append(changes, Change{dir + name, was.Entry, is.Entry})
		}
	}
	return changes, nil
}

// pairs walks two sorted listings together; a side that lacks an entry is zero.
// A file and a directory of the same name come as two pairs.
func pairs(a, b []treeEntry) iter.Seq2[treeEntry, treeEntry] {
	return func(yield func(treeEntry, treeEntry) bool) {
		for len(a)+len(b) > 0 {
			order := len(b) - len(a) // decides once either side has run out
			if len(a) > 0 && len(b) > 0 {
				order = compareEntries(a[0], b[0])
			}
			var left, right treeEntry
			if order <= 0 {
				left, a = a[0], a[1:]
			}
			if order >= 0 {
				right, b = b[0], b[1:]
			}
			if !yield(left, right) {
				return
			}
		}
	}
}

// EditTree returns tree with the entry at each path replaced, or removed by the
// zero Entry. Where a file and a directory would have the same name, the file
// becomes a conflict copy.
func (b *Batch) EditTree(tree ID, edits map[string]Entry) (ID, error) {
	id, err := b.editTree(tree, edits)
	if err == nil && id.IsZero() {
		return b.put(object{plumbing.TreeObject, nil})
	}
	return id, err
}

func (b *Batch) editTree(tree ID, edits map[string]Entry) (ID, error) {
	entries, err := b.tree(tree)
	if err != nil {
		return ID{}, err
	}
	files, dirs := make(map[string]Entry, len(entries)), map[string]ID{}
	for _, e := range entries {
		if e.isDir() {
			dirs[e.name] = e.ID
		} else {
			files[e.name] = e.Entry
		}
	}
	below := map[string]map[string]Entry{}
	for p, e := range edits {
		name, rest, nested := strings.Cut(p, "/")
		switch {
		case !nested:
			files[name] = e
		case below[name] == nil:
			below[name] = map[string]Entry{rest: e}
		default:
			below[name][rest] = e
		}
	}
	for name, edits := range below {
		if dirs[name], err = b.editTree(dirs[name], edits); err != nil {
			return ID{}, err
		}
	}
	entries = entries[:0]
	for name, id := range dirs {
		if id.IsZero() {
			continue
		}
		entries = append(entries, treeEntry{name, Entry{filemode.Dir, id}})
		if file := files[name]; !file.IsZero() {
			aside := ConflictPath(name, file.ID)
			for !dirs[aside].IsZero() || !files[aside].IsZero() && files[aside] != file {
				aside = ConflictPath(name, BlobID([]byte(aside)))
			}
			files[name], files[aside] = Entry{}, file
		}
	}
	for name, e := range files {
		if !e.IsZero() {
			entries = append(entries, treeEntry{name, e})
		}
	}
	if len(entries) == 0 {
		return ID{}, nil
	}
	slices.SortFunc(entries, compareEntries)
	return b.put(object{plumbing.TreeObject, encodeTree(entries)})
}

const conflictMark = ".conflict-"

// ConflictPath returns where to keep the version of p whose content is id,
// when another version has taken its place. Every replica picks the same name.
func ConflictPath(p string, id ID) string {
	dir, name := path.Split(p)
	ext := path.Ext(name)
	if len(ext) > 16 {
		ext = ""
	}
	stem, tail := strings.TrimSuffix(name, ext), conflictMark+Short(id)+ext
	for len(stem)+len(tail) > safefs.MaxName {
		_, n := utf8.DecodeLastRuneInString(stem)
		stem = stem[:len(stem)-n]
	}
	return dir + stem + tail
}

// ConflictOf returns the path of which p is a conflict copy, if it is one.
func ConflictOf(p string) (original string, ok bool) {
	at := strings.LastIndex(p, conflictMark)
	end := at + len(conflictMark) + 8
	if at < 0 || end > len(p) || strings.Trim(p[end-8:end], "0123456789abcdef") != "" || p[end:] != path.Ext(p[end:]) {
		return "", false
	}
	return p[:at] + p[end:], true
}
