package harness

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

// installed returns the host's copy of the harness, if that is a native program rather than a script, and no version is pinned.
func (p Preset) installed(env config.Env) string {
	program, _ := env.LookPath(p.Command)
	f, err := elf.Open(program)
	if err != nil {
		return ""
	}
	defer f.Close()
	if section := f.Section(".interp"); section != nil {
		if loader, _ := section.Data(); !strings.HasPrefix(string(loader), "/lib") {
			return ""
		}
	}
	// A version manager's shim is a link to the manager.
	if program, _ = filepath.EvalSymlinks(program); !strings.Contains(program, p.Command) || p.Version != "" || p.Runtime.Package != "" {
		return ""
	}
	return program
}

// folderOf returns the folder with the manifest, if the host's program is in one as it is in the package.
func (p Preset) folderOf(program string) string {
	within, err := filepath.Rel(path.Dir(p.Manifest), p.Program)
	folder, isWithin := strings.CutSuffix(program, "/"+within)
	if p.Manifest == "" || err != nil || !isWithin {
		return ""
	}
	if _, err := os.Stat(filepath.Join(folder, path.Base(p.Manifest))); err != nil {
		return ""
	}
	return folder
}

// hostDisk returns the recipe of a disk that has the host's file or folder source under name.
func (p Preset) hostDisk(library *images.Library, source, name string) (store.Recipe, error) {
	files, version, err := listInstalled(source, name)
	return library.ReadOnlyDisk("the host's "+p.Command, version, func(_ context.Context, tree *rootfs.Tree) error {
		for _, file := range files {
			if err := file.addTo(tree); err != nil {
				return err
			}
		}
		return nil
	}), err
}

type installedFile struct {
	source string
	header tar.Header
}

// listInstalled returns the files and links at or below source, and a version that changes with any of them.
func listInstalled(source, name string) (files []installedFile, version string, _ error) {
	digest := sha256.New()
	err := filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := tar.Header{Name: path.Join(name, strings.TrimPrefix(file, source)), Typeflag: tar.TypeReg, Mode: 0o644, Size: info.Size()}
		if info.Mode()&0o111 != 0 {
			header.Mode = 0o755
		}
		if entry.Type() == fs.ModeSymlink {
			header.Typeflag, header.Size = tar.TypeSymlink, 0
			header.Linkname, err = os.Readlink(file)
		}
		files = append(files, installedFile{file, header})
		_, _ = fmt.Fprintln(digest, file, header.Name, info.Size(), info.ModTime().UnixNano())
		return err
	})
	return files, fmt.Sprintf("%x", digest.Sum(nil)), err
}

func (f installedFile) addTo(tree *rootfs.Tree) error {
	if f.header.Typeflag == tar.TypeSymlink {
		return tree.Add(&f.header, strings.NewReader(""))
	}
	content, err := os.Open(f.source)
	if err != nil {
		return err
	}
	defer content.Close()
	return tree.Add(&f.header, content)
}
