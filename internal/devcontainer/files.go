package devcontainer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

const maxFileSize = spec.MiB

// inProject returns name, which may be relative to the project's folder dir, as a path from the project's top.
func (c *Config) inProject(dir, name string) (string, error) {
	full := name
	if !filepath.IsAbs(name) {
		full = filepath.Join(c.project, dir, name)
	}
	local, err := filepath.Rel(c.project, full)
	if err != nil || !filepath.IsLocal(local) {
		return "", hint.With(fmt.Errorf("%.200s is outside the project", name), "move it into %s", c.project)
	}
	return local, nil
}

// read returns a file of the project as UTF-8, and its path without links.
func (c *Config) read(name string) (text []byte, actual string, err error) {
	if actual, err = filepath.EvalSymlinks(filepath.Join(c.project, name)); errors.Is(err, fs.ErrNotExist) {
		return nil, "", hint.With(fmt.Errorf("%.200s: %w", name, fs.ErrNotExist), "create it, or correct the path")
	} else if err != nil {
		return nil, "", err
	}
	if actual, err = c.inProject(".", actual); err != nil {
		return nil, "", fmt.Errorf("%.200s is a link: %w", name, err)
	}
	root, err := os.OpenRoot(c.project)
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	f, err := root.OpenFile(actual, os.O_RDONLY|syscall.O_NONBLOCK, 0) // which does not wait for a pipe's writer
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > int64(maxFileSize) {
		return nil, "", hint.With(fmt.Errorf("%.200s is not a text file of at most %s", name, maxFileSize), "replace it")
	}
	text, err = io.ReadAll(transform.NewReader(f, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	return text, actual, err
}
