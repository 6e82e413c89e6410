package rootfs

import (
	"archive/tar"
	"io"
	"time"
)

// EnsureDir adds the directory name with mode, unless it exists. A link to a directory is replaced.
func (t *Tree) EnsureDir(name string, mode int64) error {
	t.mu.Lock()
	n := t.find(name)
	t.mu.Unlock()
	if n != nil && n.children != nil {
		return nil
	}
	return t.Add(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode, ModTime: time.Now()}, nil)
}

// Edit replaces the text of a small file, which need not exist. Root owns the result.
func (t *Tree) Edit(name string, mode int64, change func(old string) string) error {
	const small = 16 << 20
	var old []byte
	if content, err := t.Open(name); err == nil {
		if old, err = io.ReadAll(io.LimitReader(content, small)); err != nil {
			return err
		}
	}
	name, err := t.resolveParent(name)
	if err != nil {
		return err
	}
	return t.WriteFile(name, []byte(change(string(old))), mode)
}

// Chown sets both the owner and the group of the files that pick selects to id.
func (t *Tree) Chown(id int, pick func(name string, uid int) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.root.walk("/", func(name string, n *node) error {
		if pick(name, n.header.Uid) {
			n.header.Uid, n.header.Gid = id, id
		}
		return nil
	})
}

// Relocate moves a directory to a new path, in place of whatever is there, and leaves a link to it behind.
func (t *Tree) Relocate(from, to string) error {
	t.mu.Lock()
	moved := t.find(from)
	dir, base, err := t.parent(to)
	if err == nil && moved != nil && moved.children != nil {
		dir.children[base] = moved
	}
	t.mu.Unlock()
	if err != nil {
		return err
	}
	t.remove(from)
	return t.Add(&tar.Header{Typeflag: tar.TypeSymlink, Name: from, Linkname: to, Mode: 0o777, ModTime: time.Now()}, nil)
}

// LeadsTo reports whether the links in name end at target.
func (t *Tree) LeadsTo(name, target string) bool {
	actual, err := t.resolve(name)
	return err == nil && actual == target
}
