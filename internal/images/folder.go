package images

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

const readOnlyKind = "ro"

// IsReadOnlyDisk reports whether a comes from ReadOnlyDisk.
func IsReadOnlyDisk(a store.Artifact) bool { return strings.HasPrefix(a.Name, readOnlyKind+"-") }

// ReadOnlyDisk returns the recipe of a disk, in LayerFile, with the files that fill adds. There is
// one disk for each origin (a path or a package's name), and it is rebuilt when version changes.
func (l *Library) ReadOnlyDisk(origin, version string, fill func(context.Context, *rootfs.Tree) error) store.Recipe {
	build := func(ctx context.Context, out, scratch string) error {
		_, finish := l.Progress("Packing "+origin, 0)
		defer finish()
		return rootfs.Build(ctx, filepath.Join(out, LayerFile), scratch, func(tree *rootfs.Tree) error {
			if err := fill(ctx, tree); err != nil {
				return fmt.Errorf("pack %s: %w", origin, err)
			}
			return nil
		})
	}
	name := artifactName(readOnlyKind, filepath.Base(origin), origin)
	return store.Recipe{Name: name, Revision: revision(version), Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: version, Description: origin, Build: build}, nil
	}}
}

// Folder returns a ReadOnlyDisk with the present contents of dir. It detects a change from metadata alone.
func (l *Library) Folder(ctx context.Context, dir string) (store.Recipe, error) {
	version := sha256.New()
	err := walkFolder(ctx, dir, func(_ *os.Root, name string, info fs.FileInfo) error {
		// Use ctime, which unlike mtime cannot be set back.
		stat := info.Sys().(*syscall.Stat_t)
		if _, _ = fmt.Fprintf(version, "%q %v\n", name, info.Mode()); !info.IsDir() {
			_, _ = fmt.Fprintln(version, stat.Ino, stat.Size, stat.Ctim)
		}
		return nil
	})
	return l.ReadOnlyDisk(dir, fmt.Sprintf("%x", version.Sum(nil)), func(ctx context.Context, tree *rootfs.Tree) error {
		return walkFolder(ctx, dir, func(root *os.Root, name string, info fs.FileInfo) error { return AddFile(tree, root, name, info) })
	}), err
}

// walkFolder follows no link below dir. It leaves out .git, which may hold a token.
func walkFolder(ctx context.Context, dir string, visit func(root *os.Root, name string, info fs.FileInfo) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	dir = filepath.Clean(dir) + "/" // which may itself be a link
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == ".git" || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			err = visit(root, strings.TrimPrefix(path, dir), info)
		}
		return cmp.Or(err, context.Cause(ctx))
	})
}

// AddFile adds a file, folder or link of root to tree. The guest's root owns it, and everyone can read it.
func AddFile(tree *rootfs.Tree, root *os.Root, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: 0o755, ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return tree.Add(header, nil)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return tree.Add(header, nil)
	}
	f, err := root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if header.Typeflag, header.Size = tar.TypeReg, info.Size(); info.Mode()&0o111 == 0 {
		header.Mode = 0o644
	}
	return tree.Add(header, f)
}
