package git

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// commitLinks parses the fields of a commit that a walk needs. Unlike Commit, it accepts the
// malformed names and dates that old histories have.
func commitLinks(data []byte) (tree ID, parents []ID, when int64) {
	for line := range bytes.Lines(data) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " "); key {
		case "tree":
			tree, _ = ParseID(value)
		case "parent":
			parents = append(parents, IDOrZero(value))
		case "committer", "":
			seconds, _, _ := strings.Cut(strings.TrimSpace(value[strings.LastIndex(value, ">")+1:]), " ")
			when, _ = strconv.ParseInt(seconds, 10, 64)
			return tree, parents, when
		}
	}
	return tree, parents, 0
}

// relink returns a commit with the author, committer and encoding of data, byte for
// byte, and with the given tree, parents and message. It drops any signature.
func relink(data []byte, tree ID, parents []ID, message []byte) []byte {
	out := fmt.Appendf(nil, "tree %s\n", tree)
	for _, parent := range parents {
		out = fmt.Appendf(out, "parent %s\n", parent)
	}
	return fmt.Appendf(out, "%s\n%s", headers(data, "author", "committer", "encoding"), message)
}

func messageOf(commit []byte) []byte {
	_, message, _ := bytes.Cut(commit, []byte("\n\n"))
	return message
}

// PutRelinked adds a copy of a commit with another tree and other parents. Its
// authors, dates and message stay as they are, so the same input gives the same ID.
func (b *Batch) PutRelinked(commit, tree ID, parents []ID) (ID, error) {
	data, err := b.readAs(plumbing.CommitObject, commit)
	if err != nil {
		return ID{}, err
	}
	return b.put(object{plumbing.CommitObject, relink(data, tree, parents, messageOf(data))})
}

// EntryAt returns the file at p in a tree, or the zero Entry.
func (o Objects) EntryAt(tree ID, p string) (Entry, error) {
	data, err := o.readAs(plumbing.TreeObject, tree)
	if err != nil {
		return Entry{}, err
	}
	name, rest, nested := strings.Cut(p, "/")
	for e := range rawEntries(data) {
		switch {
		case string(e.name) != name || e.isDir() != nested:
		case nested:
			return o.EntryAt(e.ID, rest)
		default:
			return e.Entry, nil
		}
	}
	return Entry{}, nil
}

// BlobSize returns the size of a file, without reading it where that can be avoided.
func (r *Repo) BlobSize(id ID) (int64, error) {
	size, err := r.sizeOf(id)
	return size.bytes, err
}
