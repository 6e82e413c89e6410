// Package expect holds the few assertions and fixtures that unit tests share.
package expect

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

// Must returns v, and panics if setting up a test has failed.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %#v\nwant %#v", got, want)
	}
}

// Is ends the test unless err wraps target.
func Is(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
}

// Error ends the test unless err's message holds text. No text means no error.
func Error(t testing.TB, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q", err, text)
	}
}

// Contains ends the test unless got holds text.
func Contains(t testing.TB, got, text string) {
	t.Helper()
	if !strings.Contains(got, text) {
		t.Fatalf("%q lacks %q", got, text)
	}
}

// Noise returns the same n random bytes for the same seed.
func Noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Files is a tree: contents by path, with "-> TARGET" for a symbolic link and
// Dir for an empty directory.
type Files map[string]string

// Dir is an empty directory in Files.
const Dir = "<dir>"

// Write makes the files in dir, and returns dir.
func (files Files) Write(t testing.TB, dir string) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case isLink:
			OK(t, os.Symlink(target, path))
		case text == Dir:
			OK(t, os.MkdirAll(path, 0o755))
		default:
			OK(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

// Tree returns all that is in dir.
func Tree(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := Must(filepath.Rel(dir, path))
		delete(files, filepath.Dir(name))
		switch entry.Type() {
		case fs.ModeDir:
			files[name] = Dir
		case fs.ModeSymlink:
			files[name] = "-> " + Must(os.Readlink(path))
		case 0:
			files[name] = string(Must(os.ReadFile(path)))
		default:
			files[name] = entry.Type().String()
		}
		return nil
	}))
	return files
}

// Room is the size beyond which no file grows under OnFullDisk.
const Room = 1 << 20

// OnFullDisk runs f while this whole process's writes past Room fail, with
// EFBIG: the nearest to a full disk that takes no privilege.
func OnFullDisk(t testing.TB, f func() error) error {
	t.Helper()
	var old syscall.Rlimit
	OK(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	OK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: Room, Max: old.Max}))
	defer func() { OK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }()
	return f()
}
