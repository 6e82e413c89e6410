package rootfs

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/erofs/go-erofs"
	"golang.org/x/sys/unix"
)

// Prefixes of a tar header's records.
const (
	xattrPrefix = "SCHILY.xattr."
	overlayAttr = xattrPrefix + "trusted.overlay."
)

// Build writes an image at path with the entries that fill adds. It keeps their contents in the directory scratch meanwhile.
func Build(ctx context.Context, path, scratch string, fill func(*Tree) error) error {
	tree, err := New(scratch)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := fill(tree); err != nil {
		return err
	}
	return tree.WriteEROFS(ctx, path)
}

// WriteEROFS writes the tree as an image at path.
func (t *Tree) WriteEROFS(ctx context.Context, path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	image := erofs.Create(f, erofs.WithTempDir(t.scratch))
	links := t.hardLinks()
	err = t.root.walk("/", func(name string, n *node) (err error) {
		if names := links[n]; len(names) == 0 {
			err = n.write(image, name)
		} else if name == names[0] {
			err = errors.Join(n.write(image, name), image.SetNlink(name, uint32(len(names))))
		} else {
			err = writeFile(image, name, strings.NewReader(""))
		}
		if err != nil {
			return fmt.Errorf("add %s to the image: %w", name, err)
		}
		return context.Cause(ctx)
	})
	if err == nil {
		err = image.Close()
	}
	if err == nil {
		err = joinLinks(f, links)
	}
	return errors.Join(err, f.Close())
}

func (n *node) write(image *erofs.Writer, name string) (err error) {
	h := &n.header
	device := uint32(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)))
	switch h.Typeflag {
	case tar.TypeDir:
		err = image.Mkdir(name, 0)
	case tar.TypeReg:
		err = writeFile(image, name, io.NewSectionReader(n.content, 0, h.Size))
	case tar.TypeSymlink:
		err = image.Symlink(h.Linkname, name)
	case tar.TypeChar:
		err = image.Mknod(name, unix.S_IFCHR, device)
	case tar.TypeBlock:
		err = image.Mknod(name, unix.S_IFBLK, device)
	case tar.TypeFifo:
		err = image.Mknod(name, unix.S_IFIFO, 0)
	}
	if err != nil {
		return err
	}
	for key, value := range h.PAXRecords {
		if attr, ok := strings.CutPrefix(key, xattrPrefix); ok {
			err = errors.Join(err, image.Setxattr(name, attr, value))
		}
	}
	return errors.Join(err, image.Chmod(name, h.FileInfo().Mode()), image.Chown(name, h.Uid, h.Gid), image.Chtimes(name, h.ModTime, h.ModTime))
}

func writeFile(image *erofs.Writer, name string, content io.Reader) error {
	f, err := image.Create(name)
	if err != nil {
		return err
	}
	_, err = f.ReadFrom(content)
	return errors.Join(err, f.Close())
}
