package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandbox/sandbox/internal/safefs"
)

const (
	maxDepth = 256
	// entryCost is what an entry counts against Options.Limit besides its size.
	entryCost = 512
)

// Options says how far Unpack trusts a stream.
type Options struct {
	// Limit, if positive, is the most bytes to accept.
	Limit int64
	// RefuseGit skips whatever has a ".git" in its path, since git runs what it
	// finds there.
	RefuseGit bool
	// Owner, if set, owns everything that is created.
	Owner *Owner
	// Skipped, if set, is called for each entry that is left out.
	Skipped func(name, why string)
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Unpack places what Pack wrote as `cp -r NAME destination` would: inside
// destination if that is a directory, else in its place. Nothing is written
// elsewhere or through a link, and a file is replaced only by a whole one.
// destination must be absolute, so that RefuseGit sees all of it.
func Unpack(r io.Reader, name, destination string, opts Options) error {
	u := unpacker{Options: opts, tar: tar.NewReader(bufio.NewReaderSize(strictReader{r}, bufferSize)), buffer: make([]byte, bufferSize)}
	top, err := u.tar.Next()
	if err != nil {
		return describeEOF(err)
	}
	if top.Name != "." || top.Typeflag != tar.TypeDir && top.Typeflag != tar.TypeReg {
		return fmt.Errorf("the archive begins with %.200q, not with the file or directory asked for", top.Name)
	}
	parent, name, err := resolveDestination(name, destination, top.Typeflag == tar.TypeDir)
	if err != nil {
		return err
	}
	if opts.RefuseGit && safefs.HasDotGit(filepath.Join(parent, name)) {
		return fmt.Errorf("will not write to %s: git would run what a sandbox puts in .git", filepath.Join(parent, name))
	}
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	defer u.closeUntil("")
	if err := u.create(root, name, top); err != nil {
		return err
	}
	for {
		header, err := u.tar.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = u.add(header)
		}
		if err != nil {
			return describeEOF(err)
		}
	}
}

// strictReader turns EOF into an error, so that only tar's trailer can end an archive. Package
// tar alone also accepts a stream that stops between two entries.
type strictReader struct{ io.Reader }

func (u strictReader) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func describeEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the copy was cut short")
	}
	return err
}

// resolveDestination returns the real directory that will hold the copy, and its name there.
func resolveDestination(name, destination string, isDir bool) (string, string, error) {
	if !filepath.IsAbs(destination) {
		return "", "", fmt.Errorf("cannot copy to %q, which is not an absolute path", destination)
	}
	parent := destination
	if info, err := os.Stat(destination); err != nil || !info.IsDir() {
		if strings.HasSuffix(destination, "/") && !isDir {
			return "", "", fmt.Errorf("there is no directory %s", destination)
		}
		parent, name = filepath.Split(strings.TrimRight(destination, "/"))
	}
	resolved, err := filepath.EvalSymlinks(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("there is no directory %s", filepath.Clean(parent))
	}
	return resolved, name, err
}

type unpacker struct {
	Options
	tar   *tar.Reader
	taken int64
	// buffer carries the content of every file.
	buffer []byte
	// open holds the directories from the top down to the latest one. An entry
	// must lie directly in one of them, so no path is ever resolved.
	open []directory
	// skipping is the directory being left out, with a final slash.
	skipping string
}

type directory struct {
	root   *os.Root
	header *tar.Header
	isNew  bool
}

func (u *unpacker) add(header *tar.Header) error {
	if u.skipping != "" && strings.HasPrefix(header.Name, u.skipping) {
		return u.countBytes(header)
	}
	name := path.Base(header.Name)
	if !safefs.IsLocal(header.Name) || name == "." || !u.closeUntil(path.Dir(header.Name)) {
		return fmt.Errorf("the archive holds %.200q, which is outside what was asked for", header.Name)
	}
	if u.RefuseGit && safefs.IsDotGit(name) {
		u.skipping = header.Name + "/"
		return u.skip(header, "git would run what a sandbox puts there")
	}
	return u.create(u.open[len(u.open)-1].root, name, header)
}

// closeUntil finishes and closes the open directories below dir, and reports whether dir is
// open.
func (u *unpacker) closeUntil(dir string) bool {
	for ; len(u.open) > 0; u.open = u.open[:len(u.open)-1] {
		d := u.open[len(u.open)-1]
		if d.header.Name == dir {
			return true
		}
		if d.isNew {
			// Like cp, carry on where the filesystem has no modes or times.
			_ = d.root.Chtimes(".", d.header.ModTime, d.header.ModTime)
			_ = d.root.Chmod(".", fs.FileMode(d.header.Mode).Perm())
		}
		_ = d.root.Close()
	}
	return false
}

func (u *unpacker) countBytes(header *tar.Header) error {
	if u.Limit > 0 && header.Size > u.Limit-u.taken-entryCost {
		return fmt.Errorf("the copy is larger than the limit of %d bytes", u.Limit)
	}
	u.taken += max(header.Size, 0) + entryCost // tar lets an entry without content claim any size
	return nil
}

func (u *unpacker) skip(header *tar.Header, why string) error {
	if u.Skipped != nil {
		u.Skipped(header.Name, why)
	}
	return u.countBytes(header)
}

func (u *unpacker) create(parent *os.Root, name string, header *tar.Header) error {
	if !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeSymlink}, header.Typeflag) {
		return u.skip(header, "it is not a file, a directory or a symbolic link")
	}
	if err := u.countBytes(header); err != nil {
		return err
	}
	where := filepath.Join(parent.Name(), name)
	old, err := parent.Lstat(name)
	exists := err == nil
	switch isDir := header.Typeflag == tar.TypeDir; {
	case exists && isDir && !old.IsDir():
		return fmt.Errorf("will not replace %s with a directory", where)
	case exists && !isDir && old.Mode().Type()&^fs.ModeSymlink != 0:
		return fmt.Errorf("will not replace %s, which is not a file", where)
	case isDir:
		err = u.enter(parent, name, header, !exists)
	default:
		err = u.replace(parent, name, header)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("write %s: %w", where, pathErr.Err)
	}
	return describeEOF(err)
}

func (u *unpacker) enter(parent *os.Root, name string, header *tar.Header, isNew bool) error {
	if len(u.open) == maxDepth {
		return fmt.Errorf("directories are nested deeper than the limit of %d", maxDepth)
	}
	if isNew {
		if err := errors.Join(parent.Mkdir(name, 0o700), u.chown(parent, name)); err != nil {
			return err
		}
	}
	root, err := safefs.OpenDir(parent, name)
	if err == nil {
		u.open = append(u.open, directory{root, header, isNew})
	}
	return err
}

// replace makes a file or a link under another name, then renames it.
func (u *unpacker) replace(parent *os.Root, name string, header *tar.Header) (err error) {
	partial := ".sandbox-cp-" + rand.Text()
	if header.Typeflag == tar.TypeSymlink {
		err = cmp.Or(parent.Symlink(header.Linkname, partial), u.chown(parent, partial))
	} else {
		err = u.write(parent, partial, header)
	}
	if err == nil {
		err = parent.Rename(partial, name)
	}
	if err != nil {
		_ = parent.Remove(partial)
	}
	return err
}

func (u *unpacker) write(parent *os.Root, name string, header *tar.Header) error {
	// O_NONBLOCK means nothing to a file, but saves the four calls with which Go would set and clear it.
	f, err := parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	// The file's own ReadFrom would allocate a buffer each time.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, u.tar, u.buffer)
	if err == nil && u.Owner != nil {
		err = f.Chown(u.Owner.UID, u.Owner.GID)
	}
	_ = f.Chmod(fs.FileMode(header.Mode).Perm())
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	_ = parent.Chtimes(name, header.ModTime, header.ModTime)
	return nil
}

func (u *unpacker) chown(parent *os.Root, name string) error {
	if u.Owner == nil {
		return nil
	}
	return parent.Lchown(name, u.Owner.UID, u.Owner.GID)
}
