package guest

import (
	"archive/tar"
	"bufio"
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// changes packs the builder's changes itself, since a container image need not have GNU tar.
func (g *initState) changes(s *wire.Stream, _ wire.None) (wire.None, error) {
	// What a script has left running would change files while they are read.
	_ = unix.Kill(-1, unix.SIGKILL)
	g.groups.all.waitEmpty(killTimeout)
	buffered := bufio.NewWriterSize(s.Writer(), 128<<10)
	layer := layerWriter{tar.NewWriter(buffered), map[uint64]string{}}
	if err := filepath.WalkDir(wire.ScratchDir, layer.add); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, cmp.Or(layer.Close(), buffered.Flush(), s.Send(wire.End, nil))
}

type layerWriter struct {
	*tar.Writer
	names map[uint64]string // by inode, for hard links
}

func (w layerWriter) add(file string, entry fs.DirEntry, err error) error {
	if err != nil || entry.Type() == fs.ModeSocket {
		return err
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	target, _ := os.Readlink(file)
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = "." + strings.TrimPrefix(file, wire.ScratchDir)
	if stat := info.Sys().(*syscall.Stat_t); header.Typeflag == tar.TypeReg && stat.Nlink > 1 {
		if first, ok := w.names[stat.Ino]; ok {
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: header.Name, Linkname: first})
		}
		w.names[stat.Ino] = header.Name
	}
	if header.PAXRecords, err = xattrRecords(file); err != nil {
		return err
	}
	if err := w.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// xattrRecords leaves out overlayfs's private attributes, except the one that marks an opaque directory.
func xattrRecords(file string) (map[string]string, error) {
	size, err := unix.Llistxattr(file, nil)
	if err != nil || size == 0 {
		return nil, os.NewSyscallError("llistxattr", err)
	}
	const largest = 64 << 10
	records, buffer := map[string]string{}, make([]byte, largest)
	if size, err = unix.Llistxattr(file, buffer); err != nil {
		return nil, os.NewSyscallError("llistxattr", err)
	}
	for name := range strings.SplitSeq(string(buffer[:size-1]), "\x00") {
		if note, ok := strings.CutPrefix(name, "trusted.overlay."); ok && note != "opaque" {
			continue
		}
		if size, err = unix.Lgetxattr(file, name, buffer); err != nil {
			return nil, os.NewSyscallError("lgetxattr", err)
		}
		records["SCHILY.xattr."+name] = string(buffer[:size])
	}
	return records, nil
}
