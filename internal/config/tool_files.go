package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/spec"
)

// These bound the files of one tool, which are read before they are trusted.
const (
	maxContentSize  = 64 * spec.MiB
	maxContentFiles = 1000
)

// projectFile is one that a tool runs. It is read once, so that the bytes that
// are compared with the trusted ones are the bytes that are copied.
type projectFile struct {
	path string // in the project
	data []byte
	mode fs.FileMode
}

func (p projectFile) digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(p.data)) }

// local returns the place in the project of a path that f names, if it is there.
func (f File) local(path string) (string, bool) {
	project, path := filepath.Dir(f.Path), f.Resolve(path)
	if rel, err := filepath.Rel(project, path); err == nil && filepath.IsLocal(rel) {
		return rel, true
	}
	project, _ = filepath.EvalSymlinks(project)
	path, _ = filepath.EvalSymlinks(path)
	rel, err := filepath.Rel(project, path)
	return rel, err == nil && path != "" && filepath.IsLocal(rel)
}

// isPath is false for a program that is to be found on the PATH, and for a word
// that asks for the project itself.
func isPath(command []string, i int) bool {
	return (i > 0 || strings.Contains(command[i], "/")) && !strings.Contains(command[i], "${"+spec.ProjectVariable+"}")
}

// readContent returns the project's files that t's command names, and those in t.Files.
func (f File) readContent(t Tool) (content []projectFile, _ error) {
	project, room := filepath.Dir(f.Path), maxContentSize
	add := func(path string) error {
		if slices.ContainsFunc(content, func(p projectFile) bool { return p.path == path }) {
			return nil
		}
		p, err := readProjectFile(project, path, room)
		if content, room = append(content, p), room-spec.Size(len(p.data)); err == nil && (room < 0 || len(content) > maxContentFiles) {
			err = fmt.Errorf("its files are over the limit of %d, or of %v", maxContentFiles, maxContentSize)
		}
		return err
	}
	if len(t.Command) > 0 && strings.Contains(t.Command[0], "${") {
		return nil, badKey("command", `name it as in "./scripts/deploy"`, "a program's path cannot have a variable in it")
	}
	for i, word := range t.Command {
		info, err := os.Stat(f.Resolve(word))
		if path, ok := f.local(word); ok && isPath(t.Command, i) && (i == 0 || err == nil && info.Mode().IsRegular()) {
			if err := add(path); err != nil {
				return nil, badKey("command", "correct the command, or put the file there", "%w", err)
			}
		}
	}
	for _, name := range t.Files {
		top, ok := f.local(name)
		if !ok {
			return nil, badKey("files", "remove it: only the project's files are copied", "%s is not in the project", name)
		}
		err := fs.WalkDir(os.DirFS(project), top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return add(path)
		})
		if err != nil {
			return nil, badKey("files", "name only the files and folders that the tool needs", "%w", err)
		}
	}
	return content, nil
}

func readProjectFile(project, path string, room spec.Size) (projectFile, error) {
	p := projectFile{path: path, mode: 0o400}
	// To open a device or a pipe could do something, or never end.
	info, err := os.Stat(filepath.Join(project, path))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return p, fmt.Errorf("the project has no file %s", path)
	}
	in, err := os.OpenFile(filepath.Join(project, path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return p, err
	}
	defer in.Close()
	if info != nil {
		p.mode |= info.Mode() & 0o100
	}
	p.data, err = io.ReadAll(io.LimitReader(in, int64(room)+1))
	return p, err
}

// placeProgram makes the paths of t's command absolute, and those of a project's files lead to their copies.
func (f File) placeProgram(tool *spec.Tool, t Tool) (err error) {
	if tool.Dir = filepath.Dir(f.Path); !f.isUsers() {
		if tool.Copy, err = f.copyContent(tool.Name, t.content); err != nil {
			return err
		}
		tool.Dir = tool.Copy
	}
	if strings.HasPrefix(t.Dir, "${") {
		tool.Dir = t.Dir
	} else if t.Dir != "" {
		tool.Dir = f.Resolve(t.Dir)
	}
	tool.Command = slices.Clone(t.Command)
	for i, word := range t.Command {
		path, ok := f.local(word)
		switch {
		case !isPath(t.Command, i):
		case ok && slices.ContainsFunc(t.content, func(p projectFile) bool { return p.path == path }):
			tool.Command[i] = filepath.Join(tool.Copy, path)
		case i == 0 || strings.HasPrefix(word, "~/") || strings.HasPrefix(word, "../"):
			tool.Command[i] = f.Resolve(word)
		}
	}
	return nil
}

func (e Env) copiesDir() (string, error) {
	home, err := e.Home()
	return filepath.Join(home, "trust", "copies"), err
}

// copyContent returns a folder that has a tool's files and is named after them.
func (f File) copyContent(name string, content []projectFile) (string, error) {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q\n", f.Path, name)
	for _, p := range content {
		_, _ = fmt.Fprintf(digest, "%q %o %s\n", p.path, p.mode, p.digest())
	}
	copies, err := f.env.copiesDir()
	dir := filepath.Join(copies, fmt.Sprintf("%s-%x", name, digest.Sum(nil)[:16]))
	if now := time.Now(); err != nil || os.Chtimes(dir, now, now) == nil { // which keeps DropCopies from it
		return dir, err
	}
	if err := os.MkdirAll(copies, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(copies, ".")
	if err != nil {
		return "", err
	}
	defer removeCopy(draft)
	for _, p := range content {
		path := filepath.Join(draft, p.path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), durable.WriteFile(path, p.data, p.mode)); err != nil {
			return "", err
		}
	}
	// A file that a tool saved where it runs, under a name of the guest's choice, could be loaded by its next call.
	if err := chmodFolders(draft, 0o500); err != nil {
		return "", err
	}
	if err := durable.Rename(draft, dir); !errors.Is(err, fs.ErrExist) { // or another command has just made it
		return dir, err
	}
	return dir, nil
}

func chmodFolders(top string, mode fs.FileMode) error {
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, mode)
	})
}

// removeCopy leaves what it cannot remove to the next DropCopies.
func removeCopy(dir string) { _, _ = chmodFolders(dir, 0o700), os.RemoveAll(dir) }

// DropCopies deletes the copies of tools' files that are not in use, and have not been asked for today.
func (e Env) DropCopies(inUse func() []string) {
	copies, _ := e.copiesDir()
	entries, _ := os.ReadDir(copies)
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || time.Since(info.ModTime()) < 24*time.Hour
	})
	if len(entries) == 0 {
		return
	}
	keep := inUse()
	for _, entry := range entries {
		// The rename comes first, so that a half-deleted copy is never found under its name.
		if dir, trash := filepath.Join(copies, entry.Name()), filepath.Join(copies, "."+entry.Name()); !slices.Contains(keep, dir) && os.Rename(dir, trash) == nil {
			removeCopy(trash)
		}
	}
}
