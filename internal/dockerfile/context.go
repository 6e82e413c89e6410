// Package dockerfile prepares what a builder needs for a Dockerfile, and tells when that has
// changed. The building itself is BuildKit's, in a guest.
package dockerfile

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

const maxFileSize = spec.MiB

// Where Pack puts things.
const (
	PackedFile    = "Dockerfile"
	PackedContext = "context"
)

// IsNameOf reports whether a path is spelt as that of a Dockerfile.
func IsNameOf(file string) bool {
	for part := range strings.SplitSeq(strings.ToLower(path.Base(file)), ".") {
		if strings.HasPrefix(part, "dockerfile") || strings.HasPrefix(part, "containerfile") {
			return true
		}
	}
	return false
}

// Files calls visit for each file or link that pick selects, of those that a guest may see, in order.
type Files = func(pick func(name string) bool, visit func(*tar.Header, io.Reader) error) error

// Context is a Dockerfile with the files that it can copy.
type Context struct {
	files   Files
	dir     string // ends in "/", or is ""
	text    []byte
	ignored *patternmatcher.PatternMatcher
	sources sources
}

// Open reads the Dockerfile d, whose paths start at the folder top. files are that folder's.
func Open(top string, files Files, d spec.Dockerfile) (*Context, error) {
	c := &Context{files: files}
	name, err := withoutLinks(top, d.Path)
	if err != nil {
		return nil, err
	}
	dir, err := withoutLinks(top, d.Context)
	if err != nil {
		return nil, err
	}
	if dir != "." {
		c.dir = dir + "/"
	}
	err = files(func(file string) bool { return file == name }, func(_ *tar.Header, content io.Reader) (err error) {
		c.text, err = io.ReadAll(io.LimitReader(content, int64(maxFileSize)+1))
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case c.text == nil:
		return nil, hint.With(fmt.Errorf("%s is not among the files that a sandbox gets", d.Path), "if git ignores it, name it in workspace.include")
	case len(c.text) > int(maxFileSize):
		return nil, hint.With(fmt.Errorf("%s is larger than %s", d.Path, maxFileSize), "check that it is a Dockerfile")
	}
	c.sources = findSources(string(c.text))
	c.ignored, err = readIgnored(top, d.Path+".dockerignore", c.dir+".dockerignore")
	return c, err
}

func withoutLinks(top, name string) (string, error) {
	actual, err := filepath.EvalSymlinks(filepath.Join(top, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", hint.With(fmt.Errorf("there is no %s", filepath.Join(top, name)), "correct the path")
	} else if err != nil {
		return "", err
	}
	if actual, err = filepath.Rel(top, actual); err != nil || !filepath.IsLocal(actual) {
		return "", hint.With(fmt.Errorf("%s leads out of %s", name, top), "put the real one there")
	}
	return actual, nil
}

// readIgnored takes the first of these files that exists. It counts even if git ignores it, since it keeps files out.
func readIgnored(top string, names ...string) (*patternmatcher.PatternMatcher, error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, name := range names {
		switch info, err := root.Stat(name); {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular() || info.Size() > int64(maxFileSize):
			return nil, hint.With(fmt.Errorf("%s is not a text file of at most %s", name, maxFileSize), "replace or remove it")
		}
		text, readErr := root.ReadFile(name)
		patterns, parseErr := ignorefile.ReadAll(bytes.NewReader(text))
		matcher, err := patternmatcher.New(patterns)
		if err = cmp.Or(readErr, parseErr, err); err != nil {
			return nil, hint.With(fmt.Errorf("%s: %w", name, err), "correct the file")
		}
		return matcher, nil
	}
	return patternmatcher.New(nil)
}

// each visits the files of the context that pick selects, by their names in it.
func (c *Context) each(pick func(name string) bool, visit func(*tar.Header, io.Reader) error) error {
	var badPattern error
	err := c.files(func(file string) bool {
		name, isInside := strings.CutPrefix(file, c.dir)
		if !isInside || !pick(name) {
			return false
		}
		isIgnored, err := c.ignored.MatchesOrParentMatches(name)
		badPattern = cmp.Or(badPattern, hint.With(err, "correct .dockerignore"))
		return err == nil && !isIgnored
	}, func(header *tar.Header, content io.Reader) error {
		header.Name = strings.TrimPrefix(header.Name, c.dir)
		return visit(header, content)
	})
	return cmp.Or(err, badPattern)
}

// Digests identify a context's content.
type Digests struct {
	// Used covers the Dockerfile and the files that it names. Whole covers every file.
	Used, Whole string
}

// digester hashes files, and notes whether a source leads through a link, which can make any file count.
type digester struct {
	used, whole hash.Hash
	sources     sources
	metLink     bool
}

func (c *Context) newDigester() *digester {
	d := &digester{used: sha256.New(), whole: sha256.New(), sources: c.sources}
	_, _ = fmt.Fprintf(io.MultiWriter(d.used, d.whole), "%q\n", c.text)
	return d
}

func (d *digester) add(header *tar.Header, content io.Reader) error {
	to := io.Writer(d.whole)
	if d.sources.touch(header.Name) {
		to = io.MultiWriter(d.used, d.whole)
		d.metLink = d.metLink || header.Typeflag == tar.TypeSymlink && d.sources.leadThrough(header.Name)
	}
	_, _ = fmt.Fprintf(to, "%q %o %q %d\n", header.Name, header.Mode, header.Linkname, header.Size)
	_, err := io.Copy(to, content)
	return err
}

func (d *digester) sums() Digests {
	sums := Digests{fmt.Sprintf("%x", d.used.Sum(nil)), fmt.Sprintf("%x", d.whole.Sum(nil))}
	if d.metLink {
		sums.Used = sums.Whole
	}
	return sums
}

// UsedDigest returns Digests.Used. It reads only the files that count.
func (c *Context) UsedDigest() (string, error) {
	d := c.newDigester()
	if err := c.each(c.sources.touch, d.add); err != nil || !d.metLink {
		return d.sums().Used, err
	}
	return c.WholeDigest()
}

// WholeDigest returns Digests.Whole.
func (c *Context) WholeDigest() (string, error) {
	d := c.newDigester()
	err := c.each(func(string) bool { return true }, d.add)
	return d.sums().Whole, err
}

// Pack adds PackedFile and PackedContext to an archive, and returns the digests of just what it has written.
func (c *Context) Pack(archive *tar.Writer) (Digests, error) {
	d := c.newDigester()
	err := cmp.Or(
		AddFile(archive, PackedFile, c.text),
		// This keeps the builder from applying the context's own, which may not be the one that counts.
		AddFile(archive, PackedFile+".dockerignore", []byte("# Applied on the host.\n")),
		archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: PackedContext, Mode: 0o755}),
	)
	if err != nil {
		return Digests{}, err
	}
	err = c.each(func(string) bool { return true }, func(header *tar.Header, content io.Reader) error {
		packed := *header
		packed.Name = path.Join(PackedContext, header.Name)
		if err := archive.WriteHeader(&packed); err != nil {
			return err
		}
		return d.add(header, io.TeeReader(content, archive))
	})
	return d.sums(), err
}

// AddFile adds a plain file to an archive.
func AddFile(archive *tar.Writer, name string, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
