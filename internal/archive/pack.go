// Package archive copies a file or a tree through a tar stream, with modes,
// times and symbolic links. The stream's first entry is ".", the thing copied,
// so its sender has no say in where it lands.
package archive

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const bufferSize = 256 << 10

// Name returns what a copy of source is called inside a directory. As with cp,
// it is "." for "dir/.", which copies the contents.
func Name(source string) string {
	name := path.Base(source)
	if name == ".." || name == "/" {
		return "."
	}
	return name
}

// Pack writes source to w. It follows source itself if that is a link, and no
// link below it. Devices, pipes and sockets are listed for Unpack to skip.
func Pack(w io.Writer, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a directory", source)
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	tw := tar.NewWriter(buffered)
	if err := pack(tw, source, ".", info); err != nil {
		return err
	}
	if err := tw.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func pack(tw *tar.Writer, file, name string, info fs.FileInfo) error {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case 0:
		return packFile(tw, file, header, info.Size())
	case fs.ModeDir:
		return packDir(tw, file, header)
	case fs.ModeSymlink:
		target, err := os.Readlink(file)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, target
	default:
		header.Typeflag = tar.TypeFifo
	}
	return tw.WriteHeader(header)
}

func packFile(tw *tar.Writer, file string, header *tar.Header, size int64) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	var content io.Reader = f
	if size == 0 {
		// Files in /proc claim to be empty.
		var text strings.Builder
		if size, err = io.Copy(&text, io.LimitReader(f, 16<<20)); err != nil {
			return err
		}
		content = strings.NewReader(text.String())
	}
	header.Typeflag, header.Size = tar.TypeReg, size
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.Copy(tw, io.LimitReader(content, size))
	if err == nil && n < size {
		err = fmt.Errorf("%s shrank while it was being copied", file)
	}
	return err
}

func packDir(tw *tar.Writer, dir string, header *tar.Header) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	header.Typeflag = tar.TypeDir
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// Not filepath.Join, which would read "link/.." without following the link.
		file := strings.TrimSuffix(dir, "/") + string(filepath.Separator) + entry.Name()
		if err := pack(tw, file, path.Join(header.Name, entry.Name()), info); err != nil {
			return err
		}
	}
	return nil
}
