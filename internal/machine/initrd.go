package machine

import (
	"bufio"
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/elfdeps"
	"github.com/sandbox/sandbox/internal/wire"
)

// NewInitrd packs initBinary as /init, with the kernel's modules and, if it was linked
// dynamically, its loader and libraries. The result is in memory, so that a sandbox still starts
// when the host's disk is full.
func NewInitrd(initBinary, modules string) (*os.File, error) {
	fd, err := unix.MemfdCreate("initrd", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "initrd")
	if err := writeInitrd(f, initBinary, modules); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func writeInitrd(w io.Writer, initBinary, modules string) error {
	program, err := os.Open(initBinary)
	if err != nil {
		return err
	}
	defer program.Close()
	deps, err := elfdeps.Of(program)
	if err != nil {
		return err
	}
	files := map[string]string{}
	if deps.Loader != "" {
		files[deps.Loader] = deps.Loader
	}
	for name, file := range deps.Libraries {
		files["/lib/"+name] = file
	}
	entries, err := os.ReadDir(modules)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a kernel may have every module built in
		return err
	}
	for _, entry := range entries {
		files[path.Join(wire.ModuleDir, entry.Name())] = filepath.Join(modules, entry.Name())
	}

	buffered := bufio.NewWriter(w)
	a := initrd{cpio.NewWriter(buffered), map[string]bool{"/": true}}
	if err := a.add("/init", program, loadedSize(program)); err != nil {
		return err
	}
	for name, file := range files {
		if err := a.addFile(name, file); err != nil {
			return err
		}
	}
	if err := a.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// loadedSize returns the size of a program up to the end of its segments. The symbols and debug
// data after them are a third of the file, which the guest would have to copy and keep.
func loadedSize(program *os.File) (size int64) {
	if f, err := elf.NewFile(program); err == nil {
		for _, segment := range f.Progs {
			size = max(size, int64(segment.Off+segment.Filesz))
		}
	}
	return size
}

type initrd struct {
	*cpio.Writer
	dirs map[string]bool
}

func (a initrd) addFile(name, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return a.add(name, f, info.Size())
}

func (a initrd) add(name string, file *os.File, size int64) error {
	if err := a.addDir(path.Dir(name)); err != nil {
		return err
	}
	if err := a.WriteHeader(&cpio.Header{Name: strings.TrimPrefix(name, "/"), Mode: cpio.TypeReg | 0o755, Size: size}); err != nil || size == 0 {
		return err
	}
	// Mapped, the bytes are copied once instead of three times.
	content, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return &os.PathError{Op: "mmap", Path: file.Name(), Err: err}
	}
	_, err = a.Write(content)
	return errors.Join(err, unix.Munmap(content))
}

func (a initrd) addDir(name string) error {
	if a.dirs[name] {
		return nil
	}
	a.dirs[name] = true
	if err := a.addDir(path.Dir(name)); err != nil {
		return err
	}
	return a.WriteHeader(&cpio.Header{Name: strings.TrimPrefix(name, "/"), Mode: cpio.TypeDir | 0o755})
}
