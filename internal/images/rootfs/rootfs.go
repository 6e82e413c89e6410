// Package rootfs assembles a root filesystem from tar entries and writes it as
// EROFS. Nothing is unpacked on the host, so owners, devices and setuid bits
// need no root, and a hostile name has no file to reach.
package rootfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Limits on what an archive can add to a tree.
const (
	maxEntries = 1 << 20
	maxBytes   = 32 << 30
	maxName    = 4096
	maxBase    = 255 // of one part of a name
)

// Tree is a filesystem under construction. Entries may be added concurrently.
type Tree struct {
	scratch string
	spool   *os.File // the contents of all files
	spooled atomic.Int64
	entries atomic.Int64
	xattrs  atomic.Int64 // bytes

	mu   sync.Mutex
	root *node
}

// node is an inode: the names of a hard link share one.
type node struct {
	header   tar.Header
	content  *io.SectionReader
	children map[string]*node
}

func newDir() *node {
	return &node{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}, children: map[string]*node{}}
}

// New returns an empty tree that keeps its contents in the directory scratch.
func New(scratch string) (*Tree, error) {
	spool, err := os.CreateTemp(scratch, "spool")
	if err != nil {
		return nil, err
	}
	return &Tree{scratch: scratch, spool: spool, root: newDir()}, nil
}

// Close frees the tree's contents.
func (t *Tree) Close() error { return errors.Join(t.spool.Close(), os.Remove(t.spool.Name())) }

// Add adds an entry, in place of any by that name. Directories merge.
func (t *Tree) Add(header *tar.Header, content io.Reader) error {
	if t.entries.Add(1) > maxEntries || len(header.Name) > maxName || len(header.Linkname) > maxName || hasLongPart(header.Name) {
		return fmt.Errorf("an image is limited to %d files, with names of up to %d bytes and paths of %d", maxEntries, maxBase, maxName)
	}
	if header.Typeflag < tar.TypeReg || header.Typeflag > tar.TypeFifo {
		return fmt.Errorf("%.200s is an unknown kind of file, %q", header.Name, header.Typeflag)
	}
	n := &node{header: *header}
	if header.Typeflag == tar.TypeReg {
		offset, err := t.reserve(header.Size)
		if err != nil {
			return err
		}
		if _, err := io.CopyN(io.NewOffsetWriter(t.spool, offset), content, header.Size); err != nil {
			return err
		}
		n.content = io.NewSectionReader(t.spool, offset, header.Size)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	parent, name, err := t.parent(header.Name)
	if err != nil {
		return err
	}
	switch old := parent.children[name]; {
	case name == "":
		return nil // the root keeps its own mode
	case header.Typeflag == tar.TypeLink:
		if n = t.find(header.Linkname); n == nil || n.children != nil {
			return fmt.Errorf("%s is a hard link to %s, which is not a file", header.Name, header.Linkname)
		}
	case header.Typeflag == tar.TypeDir && old != nil && old.children != nil:
		n.children = old.children
	case header.Typeflag == tar.TypeDir:
		n.children = map[string]*node{}
	}
	parent.children[name] = n
	return nil
}

func hasLongPart(name string) bool {
	return slices.ContainsFunc(components(name), func(part string) bool { return len(part) > maxBase })
}

// reserve counts size bytes against the limit, and returns their place in the spool.
func (t *Tree) reserve(size int64) (int64, error) {
	if size > maxBytes-t.spooled.Load() {
		return 0, fmt.Errorf("an image is limited to %d GiB", maxBytes>>30)
	}
	return t.spooled.Add(size) - size, nil
}

// WriteFile adds a file that root owns.
func (t *Tree) WriteFile(name string, data []byte, mode int64) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(data)), Mode: mode, ModTime: time.Now()}
	return t.Add(header, bytes.NewReader(data))
}

// Open returns the content of a file, following links within the tree.
func (t *Tree) Open(name string) (*io.SectionReader, error) {
	resolved, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.find(resolved); n != nil && n.content != nil {
		return io.NewSectionReader(n.content, 0, n.content.Size()), nil
	}
	return nil, &os.PathError{Op: "open", Path: name, Err: os.ErrNotExist}
}

// List returns the names in a directory, in order.
func (t *Tree) List(dir string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.find(dir); n != nil {
		return slices.Sorted(maps.Keys(n.children))
	}
	return nil
}

// Files returns the names of the regular files, in order.
func (t *Tree) Files() (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.root.walk("/", func(name string, n *node) error {
		if n.content != nil {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// Overlay applies a tar of an overlay's upper directory, with its deletions.
func (t *Tree) Overlay(r io.Reader) error {
	return WalkTar(tar.NewReader(r), func(header *tar.Header, content io.Reader) error {
		// Whiteouts are hard links to one another, and tar may say so.
		whiteout := isWhiteout(header) || header.Typeflag == tar.TypeLink && !t.has(header.Linkname)
		if whiteout || isOpaque(header) {
			t.remove(header.Name)
		}
		maps.DeleteFunc(header.PAXRecords, func(key, _ string) bool { return strings.HasPrefix(key, overlayAttr) })
		if whiteout {
			return nil
		}
		return t.Add(header, content)
	})
}

func (t *Tree) has(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.find(name) != nil
}

func (t *Tree) remove(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir, base := path.Split(path.Clean("/" + name))
	if parent := t.find(dir); parent != nil {
		delete(parent.children, base)
	}
}

// resolve follows the links in name as the guest's kernel would. The result need not exist.
func (t *Tree) resolve(name string) (string, error) {
	const maxLinks = 40
	t.mu.Lock()
	defer t.mu.Unlock()
	at, rest := "/", components(name)
	for links := 0; len(rest) > 0; {
		at, rest = path.Join(at, rest[0]), rest[1:]
		n := t.find(at)
		if n == nil || n.header.Typeflag != tar.TypeSymlink {
			continue
		}
		if links++; links > maxLinks {
			return "", &os.PathError{Op: "follow the links in", Path: name, Err: os.ErrNotExist}
		}
		if at, rest = path.Dir(at), append(strings.Split(n.header.Linkname, "/"), rest...); path.IsAbs(n.header.Linkname) {
			at = "/"
		}
	}
	return at, nil
}

func components(name string) []string { return strings.Split(path.Clean("/" + name)[1:], "/") }

func (t *Tree) find(name string) *node {
	n := t.root
	for _, part := range components(name) {
		if n != nil && part != "" {
			n = n.children[part]
		}
	}
	return n
}

// parent returns the directory that holds name, which it makes if need be.
func (t *Tree) parent(name string) (*node, string, error) {
	parts, dir := components(name), t.root
	for _, part := range parts[:len(parts)-1] {
		if dir.children[part] == nil {
			t.entries.Add(1)
			dir.children[part] = newDir()
		}
		if dir = dir.children[part]; dir.children == nil {
			return nil, "", fmt.Errorf("%s lies below %s, which is not a directory", name, part)
		}
	}
	return dir, parts[len(parts)-1], nil
}

func (n *node) walk(dir string, visit func(name string, n *node) error) error {
	for _, base := range slices.Sorted(maps.Keys(n.children)) {
		name, child := path.Join(dir, base), n.children[base]
		if err := visit(name, child); err != nil {
			return err
		}
		if err := child.walk(name, visit); err != nil {
			return err
		}
	}
	return nil
}
