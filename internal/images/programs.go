package images

import (
	"context"
	"debug/elf"
	"errors"
	"io"
	"path"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

// This file takes programs out of Debian's packages, for use without installing those.

var libraryDir = "/usr/lib/" + arch.Machine() + "-linux-gnu"

// unpack returns the files of packages, in a tree that the caller closes.
func (l *Library) unpack(ctx context.Context, what string, packages []debian.Package, scratch string) (*rootfs.Tree, error) {
	tree, err := rootfs.New(scratch)
	if err != nil {
		return nil, err
	}
	if err := l.pull(ctx, what, packages, func(file string) error { return debian.Walk(file, tree.Add) }); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

// withLibraries calls take for each of the needed files, and each library that they load. It looks for them in dirs.
func withLibraries(tree *rootfs.Tree, dirs, needed []string, take func(name string, content *io.SectionReader) error) error {
	for taken := map[string]bool{}; len(needed) > 0; needed = needed[1:] {
		name := needed[0]
		if taken[name] {
			continue
		}
		taken[name] = true
		content, err := openIn(tree, name, dirs)
		if err != nil {
			return err
		}
		if program, err := elf.NewFile(content); err == nil {
			libraries, _ := program.ImportedLibraries()
			needed = append(needed, libraries...)
		}
		if err := take(name, content); err != nil {
			return err
		}
	}
	return nil
}

func openIn(tree *rootfs.Tree, name string, dirs []string) (*io.SectionReader, error) {
	for _, dir := range dirs {
		if content, err := tree.Open(path.Join(dir, name)); err == nil {
			return content, nil
		}
	}
	return nil, errors.New("the packages lack " + name)
}
