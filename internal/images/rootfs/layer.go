package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// How an OCI layer deletes what is in those below it.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// ApplyLayer applies an OCI image's layer, with its deletions.
func (t *Tree) ApplyLayer(r io.Reader) error {
	// A whiteout does not delete what its own layer adds, whichever comes first.
	added := map[string]bool{}
	return t.eachEntry(r, func(header *tar.Header, content io.Reader) (err error) {
		if header.Name, err = t.resolveParent(header.Name); err != nil {
			return err
		}
		dir, base := path.Dir(header.Name), path.Base(header.Name)
		if deleted, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
			t.removeOld(dir, added, func(name string) bool { return base == opaqueMarker || name == deleted })
			return nil
		}
		if header.Typeflag == tar.TypeLink {
			if header.Linkname, err = t.resolveParent(header.Linkname); err != nil {
				return err
			}
		}
		for name := header.Name; !added[name]; name = path.Dir(name) {
			added[name] = true
		}
		// The guest's overlayfs would act on these attributes.
		maps.DeleteFunc(header.PAXRecords, func(key, _ string) bool { return strings.HasPrefix(key, overlayAttr) })
		return t.Add(header, content)
	})
}

// AddChanges applies a tar of the upper directory of an overlay, whose top layer was t. It keeps
// the whiteouts of names that are below t, and so makes a layer that can go over the same image again.
func (t *Tree) AddChanges(r io.Reader, isBelow func(name string) bool) error {
	return t.eachEntry(r, func(header *tar.Header, content io.Reader) error {
		if isWhiteout(header) || isOpaque(header) {
			t.remove(header.Name)
		}
		// A guest would list a whiteout in a directory that no other layer has.
		if isWhiteout(header) && !isBelow(header.Name) {
			return nil
		}
		return t.Add(header, content)
	})
}

func isWhiteout(h *tar.Header) bool {
	return h.Typeflag == tar.TypeChar && h.Devmajor == 0 && h.Devminor == 0
}

func isOpaque(h *tar.Header) bool { return h.PAXRecords[overlayAttr+"opaque"] == "y" }

// WalkTar calls visit for each entry of archive, until one fails.
func WalkTar(archive *tar.Reader, visit func(*tar.Header, io.Reader) error) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

func (t *Tree) eachEntry(r io.Reader, visit func(*tar.Header, io.Reader) error) error {
	return WalkTar(tar.NewReader(r), func(header *tar.Header, content io.Reader) error {
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			return nil
		case tar.TypeGNUSparse:
			header.Typeflag = tar.TypeReg
		}
		header, err := t.trim(header)
		if err != nil {
			return err
		}
		return visit(header, content)
	})
}

// trim copies the fields of h that an image needs. The whole header may take a megabyte, and would
// stay in memory.
func (t *Tree) trim(h *tar.Header) (*tar.Header, error) {
	const maxOfFile, maxOfTree = 60 << 10, 256 << 20
	xattrs, size := map[string]string{}, 0
	for key, value := range h.PAXRecords {
		name, ok := strings.CutPrefix(key, xattrPrefix)
		space, _, _ := strings.Cut(name, ".")
		if ok && len(name) <= maxBase && slices.Contains([]string{"user", "trusted", "security", "system"}, space) {
			xattrs[strings.Clone(key)], size = strings.Clone(value), size+len(key)+len(value)
		}
	}
	if size > maxOfFile || t.xattrs.Add(int64(size)) > maxOfTree {
		return nil, fmt.Errorf("%.200s has more extended attributes than an image can hold", h.Name)
	}
	return &tar.Header{
		Typeflag: h.Typeflag, Name: strings.Clone(h.Name), Linkname: strings.Clone(h.Linkname), Size: h.Size,
		Mode: h.Mode, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, Devmajor: h.Devmajor, Devminor: h.Devminor, PAXRecords: xattrs,
	}, nil
}

// resolveParent follows the links that lead to name, but not name itself. A
// layer may add lib/x without saying that lib is a link to usr/lib.
func (t *Tree) resolveParent(name string) (string, error) {
	if len(name) > maxName {
		return "", fmt.Errorf("%.200s… is longer than %d bytes", name, maxName)
	}
	name = path.Clean("/" + name)
	dir, err := t.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// removeOld removes the entries of dir that pick selects, except those in added.
func (t *Tree) removeOld(dir string, added map[string]bool, pick func(base string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.find(dir); n != nil {
		n.removeOld(dir, added, pick)
	}
}

func (n *node) removeOld(dir string, added map[string]bool, pick func(base string) bool) {
	for base, child := range n.children {
		if !pick(base) {
			continue
		}
		if name := path.Join(dir, base); added[name] {
			child.removeOld(name, added, func(string) bool { return true })
		} else {
			delete(n.children, base)
		}
	}
}
