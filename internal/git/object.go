// Package git reads and writes an ordinary git repository while git itself, an editor, or a
// kill -9 may act on it at any moment.
//
// go-git supplies hashing, deltas, pack indexes and the config syntax, but the storage is
// hand-written. go-git's storage takes none of git's locks, rewrites the index and refs in
// place, and never calls fsync, so it is safe neither beside a running git nor in a crash. It
// also loses track of objects when git repacks, cannot write the thin packs that keep a push
// small, has no bundles, and allocates whatever size a hostile pack declares.
//
// Objects enter only through a [Batch], which is a quarantine until it is kept. A vault's
// branch, index and work tree change only through a [Txn]. A project is opened as a
// [WorkTree], and only ever gains objects and branches.
package git

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// ID names an object. The zero ID stands for no commit, or for the empty tree.
type ID = plumbing.Hash

const idSize = len(ID{})

// ParseID reads the 40 hex digits of an ID.
func ParseID(s string) (ID, error) {
	raw, err := hex.DecodeString(s)
	if err != nil || len(raw) != idSize {
		return ID{}, fmt.Errorf("%.50q is not an object id", s)
	}
	return ID(raw), nil
}

// Short returns the abbreviated ID that messages show.
func Short(id ID) string { return id.String()[:8] }

// BlobID returns the ID of a file with the given content.
func BlobID(data []byte) ID {
	h := BlobHash(int64(len(data)))
	_, _ = h.Write(data)
	return ID(h.Sum(nil))
}

// BlobHash returns a hash that yields the ID of a file of size bytes. go-git's hash detects
// SHA-1 collisions and is several times slower, so it is used only for objects that are
// stored.
func BlobHash(size int64) hash.Hash {
	h := sha1.New()
	_, _ = fmt.Fprintf(h, "blob %d\x00", size)
	return h
}

type object struct {
	kind plumbing.ObjectType
	data []byte // shared with caches: never modified
}

// Objects reads a repository, or a batch together with its repository.
type Objects struct {
	read func(ID) (object, error)
}

func (o Objects) readAs(kind plumbing.ObjectType, id ID) ([]byte, error) {
	obj, err := o.read(id)
	if err == nil && obj.kind != kind {
		err = fmt.Errorf("object %s is a %s, not a %s", id, obj.kind, kind)
	}
	return obj.data, err
}

// Blob returns the content of a file, which the caller must not modify.
func (o Objects) Blob(id ID) ([]byte, error) { return o.readAs(plumbing.BlobObject, id) }

// Entry is what a tree holds under a name. The zero Entry is nothing.
type Entry struct {
	Mode filemode.FileMode
	ID   ID
}

// IsZero reports whether there is nothing.
func (e Entry) IsZero() bool { return e.Mode == filemode.Empty }

// IsFile reports whether e is a regular file, executable or not.
func (e Entry) IsFile() bool { return e.Mode == filemode.Regular || e.Mode == filemode.Executable }

func (e Entry) isDir() bool { return e.Mode == filemode.Dir }

type treeEntry struct {
	name string
	Entry
}

// compareEntries gives git's order, in which a directory's name ends in "/".
func compareEntries(a, b treeEntry) int {
	n := min(len(a.name), len(b.name))
	next := func(e treeEntry) int {
		switch {
		case len(e.name) > n:
			return int(e.name[n])
		case e.isDir():
			return '/'
		}
		return 0
	}
	return cmp.Or(strings.Compare(a.name[:n], b.name[:n]), next(a)-next(b))
}

func (o Objects) tree(id ID) ([]treeEntry, error) {
	if id.IsZero() {
		return nil, nil
	}
	data, err := o.readAs(plumbing.TreeObject, id)
	if err != nil {
		return nil, err
	}
	entries := make([]treeEntry, 0, len(data)/40)
	for rest := string(data); rest != ""; rest = rest[idSize:] {
		var head string
		head, rest, _ = strings.Cut(rest, "\x00")
		octal, name, _ := strings.Cut(head, " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if err != nil || len(rest) < idSize {
			return nil, fmt.Errorf("tree %s is malformed", id)
		}
		e := treeEntry{name, Entry{Mode: filemode.FileMode(mode)}}
		if e.Mode == filemode.Deprecated {
			e.Mode = filemode.Regular
		}
		copy(e.ID[:], rest)
		entries = append(entries, e)
	}
	return entries, nil
}

func encodeTree(entries []treeEntry) []byte {
	data := make([]byte, 0, len(entries)*64)
	for _, e := range entries {
		data = append(strconv.AppendUint(data, uint64(e.Mode), 8), ' ')
		data = append(append(append(data, e.name...), 0), e.ID[:]...)
	}
	return data
}

// Identity names an author or a committer.
type Identity struct{ Name, Email string }

// Signature says who made a commit, and when.
type Signature struct {
	Identity
	When time.Time
}

func (s Signature) String() string {
	plain := strings.NewReplacer("<", "", ">", "", "\n", " ", "\x00", "")
	return fmt.Sprintf("%s <%s> %d %s", plain.Replace(s.Name), plain.Replace(s.Email), s.When.Unix(), s.When.Format("-0700"))
}

func parseSignature(s string) (Signature, error) {
	name, rest, _ := strings.Cut(s, "<")
	email, rest, _ := strings.Cut(rest, "> ")
	seconds, _, _ := strings.Cut(rest, " ")
	unix, err := strconv.ParseUint(seconds, 10, 37) // JSON ends at the year 9999
	return Signature{Identity{strings.TrimSpace(name), email}, time.Unix(int64(unix), 0)}, err
}

// Commit is one step of history.
type Commit struct {
	ID, Tree          ID
	Parents           []ID
	Author, Committer Signature
	Message           string
	// HasOtherHeaders reports that the commit has more headers, such as a signature, which a
	// copy drops.
	HasOtherHeaders bool
}

// Commit reads a commit. The zero ID gives the zero Commit, whose tree is empty.
func (o Objects) Commit(id ID) (Commit, error) {
	if id.IsZero() {
		return Commit{}, nil
	}
	data, err := o.readAs(plumbing.CommitObject, id)
	if err != nil {
		return Commit{}, err
	}
	header, message, _ := strings.Cut(string(data), "\n\n")
	lines := strings.Split(header, "\n")
	// Headers count only in the order in which git reads them, so that git and
	// this package cannot be shown different histories.
	next := func(key string) (value string, ok bool) {
		if len(lines) > 0 {
			value, ok = strings.CutPrefix(lines[0], key+" ")
		}
		if !ok {
			return "", false
		}
		lines = lines[1:]
		return value, true
	}
	c := Commit{ID: id, Message: message}
	tree, _ := next("tree")
	c.Tree, err = ParseID(tree)
	malformed := err != nil || c.Tree.IsZero() || strings.Contains(header, "\x00")
	for value, ok := next("parent"); ok; value, ok = next("parent") {
		parent, _ := ParseID(value)
		malformed = malformed || parent.IsZero()
		c.Parents = append(c.Parents, parent)
	}
	author, _ := next("author")
	committer, _ := next("committer")
	var badAuthor, badCommitter error
	c.Author, badAuthor = parseSignature(author)
	c.Committer, badCommitter = parseSignature(committer)
	if malformed || errors.Join(badAuthor, badCommitter) != nil {
		return Commit{}, fmt.Errorf("commit %s is malformed", id)
	}
	c.HasOtherHeaders = len(lines) > 0
	return c, nil
}

func (c Commit) encode() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "tree %s\n", c.Tree)
	for _, parent := range c.Parents {
		if !parent.IsZero() {
			fmt.Fprintf(&b, "parent %s\n", parent)
		}
	}
	fmt.Fprintf(&b, "author %s\ncommitter %s\n\n%s\n", c.Author, c.Committer, strings.TrimSpace(strings.ReplaceAll(c.Message, "\x00", "")))
	return b.Bytes()
}

// MarkDomain ends the email address of an author that stands for an agent in a sandbox.
const MarkDomain = ".sandbox.invalid"

// EmptyTree is the ID of the tree without entries, in hex.
const EmptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// IDOrZero parses hex, and returns the zero ID if it is empty or malformed.
func IDOrZero(hex string) ID {
	id, _ := ParseID(hex)
	return id
}

// HexOrEmpty is the reverse of IDOrZero.
func HexOrEmpty(id ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}
