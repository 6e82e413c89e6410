// Package fileserver is the guest's side of package files. It runs as the guest's user.
package fileserver

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// Answer is the main function of wire.FilesRole.
func Answer() int { return server{wire.Workspace, os.Getenv("HOME")}.services().AnswerStdin() }

// server answers the host's calls. Relative paths start at dir, and "~" is home.
type server struct{ dir, home string }

func (g server) services() wire.Mux {
	services := wire.Mux{}
	wire.ReadFile.Handle(services, func(s *wire.Stream, req wire.ReadRequest) (wire.FileInfo, error) {
		path := g.absolute(req.Path)
		f, err := load(path, req.Line)
		if err != nil {
			return wire.FileInfo{}, describeError(path, err)
		}
		return f.FileInfo, files.Send(s, f.Data)
	})
	wire.WriteFile.Handle(services, func(s *wire.Stream, req wire.WriteRequest) (bool, error) {
		// Receive all the data first, so that a caller that disconnects changes nothing.
		data, err := files.Receive(s)
		if err != nil {
			return false, err
		}
		path := g.absolute(req.Path)
		isNew, err := store(path, data, req.Was)
		return isNew, describeError(path, err)
	})
	return services
}

// absolute does not clean the path, because only the kernel can resolve ".." after a link.
func (g server) absolute(path string) string {
	switch {
	case filepath.IsAbs(path):
		return path
	case strings.HasPrefix(path+"/", "~/"):
		return g.home + path[1:]
	default:
		return g.dir + "/" + path
	}
}

var (
	errSpecial = errors.New("not a regular file")
	errChanged = errors.New("it has changed since it was read")
)

// describeError names the requested file in err, rather than a temporary one.
func describeError(path string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	switch err = fmt.Errorf("%s: %w", path, err); {
	case errors.Is(err, fs.ErrPermission):
		return hint.With(err, "files are opened as the user %s; a command can use sudo", wire.User)
	case errors.Is(err, errChanged):
		return hint.With(err, "nothing was written; read it again")
	default:
		return err
	}
}

func load(path string, line int) (files.File, error) {
	// Opening a pipe would wait for its other end.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return files.File{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return files.File{}, err
	case info.IsDir():
		names, err := list(path)
		return files.File{FileInfo: wire.FileInfo{IsDir: true}, Data: names}, err
	case !info.Mode().IsRegular():
		return files.File{}, errSpecial
	case info.Size() <= wire.MaxFile:
		// The files in /proc claim to be empty.
		data, err := io.ReadAll(io.LimitReader(f, wire.MaxFile+1))
		if len(data) > wire.MaxFile {
			return files.File{}, files.TooLarge()
		}
		return files.File{FileInfo: wire.FileInfo{Size: int64(len(data))}, Data: data}, err
	}
	r := bufio.NewReaderSize(f, wire.FilePart)
	for line > 1 && (err == nil || errors.Is(err, bufio.ErrBufferFull)) {
		if _, err = r.ReadSlice('\n'); err == nil {
			line--
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, wire.FilePart))
	return files.File{FileInfo: wire.FileInfo{Size: info.Size(), IsPart: true}, Data: data}, err
}

func list(dir string) (names []byte, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if names = append(names, strings.ReplaceAll(entry.Name(), "\n", `\n`)...); entry.IsDir() {
			names = append(names, '/')
		}
		if names = append(names, '\n'); len(names) > wire.MaxFile {
			return nil, files.TooLarge()
		}
	}
	return names, err
}

func store(path string, data, was []byte) (isNew bool, _ error) {
	if was != nil {
		old, err := load(path, 1)
		if sum := sha256.Sum256(old.Data); err != nil || !bytes.Equal(sum[:], was) {
			return false, cmp.Or(err, errChanged)
		}
	}
	info, err := os.Stat(path)
	switch dir, name := filepath.Split(path); {
	case name == "" || err == nil && info.IsDir():
		return false, syscall.EISDIR
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return false, err
		}
		return true, os.WriteFile(path, data, 0o666)
	case err != nil:
		return false, err
	case !info.Mode().IsRegular():
		return false, errSpecial
	}
	// A rename would get around a file's being read-only.
	const writable = 2
	if err := syscall.Access(path, writable); err != nil {
		return false, err
	}
	if err := replaceByRename(path, data, info); err == nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EIO) {
		return false, err
	}
	return false, overwrite(path, data, info.Size())
}

// overwrite writes in place. It extends the file first, so that a full disk leaves the old
// content intact.
func overwrite(path string, data []byte, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	kept := min(size, int64(len(data)))
	if _, err := f.WriteAt(data[kept:], kept); err != nil {
		return errors.Join(err, f.Truncate(size))
	}
	_, err = f.WriteAt(data[:kept], 0)
	return errors.Join(err, f.Truncate(int64(len(data))), f.Close())
}

// replaceByRename replaces a file atomically, so that a full disk cannot leave half of it. It
// fails if the new file could not keep the old one's hard links, owner or mode.
func replaceByRename(path string, data []byte, old fs.FileInfo) error {
	stat := old.Sys().(*syscall.Stat_t)
	if stat.Nlink > 1 {
		return syscall.EMLINK
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".sandbox-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chown(int(stat.Uid), int(stat.Gid)), f.Chmod(old.Mode()), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
