package toolchain

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

// Disk returns the recipe of t's read-only disk, with the installation that was found for it, or if that
// has changed, another. If there is none, it fails with fs.ErrNotExist.
func (t Toolchain) Disk(env config.Env, project string, library *images.Library) (store.Recipe, error) {
	l, found := kindOf(t.Name).host, t.Host
	ok := l.version(found.Dir, regexp.MustCompile(l.versionPattern)) == found.Version
	if !ok {
		found, ok = t.findOnHost(env, project)
	}
	if !ok {
		return store.Recipe{}, hint.With(fmt.Errorf("the host no longer has it: %w", fs.ErrNotExist), "`sandbox reset` gets it elsewhere")
	}
	// Installers replace files and folders, which shows in those that hold them.
	version := fmt.Append(nil, found, *l)
	for _, name := range matches(found.Dir, slices.Concat(l.contents, l.optional, []string{l.versionFile, path.Dir(l.versionFile)})...) {
		if info, err := os.Lstat(filepath.Join(found.Dir, name)); err == nil {
			version = fmt.Append(version, " ", info.Sys().(*syscall.Stat_t).Ctim)
		}
	}
	return library.ReadOnlyDisk(t.Name+" in "+found.Dir, string(version), func(ctx context.Context, tree *rootfs.Tree) error {
		return l.pack(ctx, tree, found.Dir, t.GuestDir())
	}), nil
}

// pack adds the installation in dir to tree, for a guest that has it at guestDir.
func (l *layout) pack(ctx context.Context, tree *rootfs.Tree, dir, guestDir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	left, relocate := matches(dir, l.left...), matches(dir, l.relocate...)
	add := func(full string, entry fs.DirEntry, err error) error {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		name, _ := filepath.Rel(dir, full)
		info, err := entry.Info()
		switch {
		case slices.Contains(left, name) && entry.IsDir():
			return fs.SkipDir
		case err != nil || slices.Contains(left, name) || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return err
		case entry.Type().IsRegular() && slices.Contains(relocate, name):
			data, err := root.ReadFile(name)
			return cmp.Or(err, tree.WriteFile(name, relocated(data, dir, guestDir), 0o755))
		}
		return images.AddFile(tree, root, name, info)
	}
	for _, name := range matches(dir, slices.Concat(l.contents, l.optional)...) {
		if err := filepath.WalkDir(filepath.Join(dir, name), add); err != nil {
			return err
		}
	}
	for name, text := range l.extra {
		err = cmp.Or(err, tree.WriteFile(name, []byte(text), 0o644))
	}
	return err
}

// relocated returns a file that was made for an installation in from, for one in to. A program must
// keep its length, so only the path of its libraries changes, to a shorter one.
func relocated(data []byte, from, to string) []byte {
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return bytes.ReplaceAll(data, []byte(from), []byte(to))
	}
	old := []byte("\x00" + from + "/lib\x00")
	padded := make([]byte, len(old))
	copy(padded[1:len(old)-1], "$ORIGIN/../lib")
	return bytes.ReplaceAll(data, old, padded)
}
