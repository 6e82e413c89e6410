package memorytest

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// NoTrace checks that the repository in dir has none of the words, in any case: not
// in an object, reachable or not, nor in the name or the content of any file.
func NoTrace(t testing.TB, dir string, words ...string) {
	t.Helper()
	check := func(where string, data []byte) {
		for _, word := range words {
			if bytes.Contains(bytes.ToLower(bytes.ReplaceAll(data, []byte{0}, nil)), bytes.ToLower([]byte(word))) {
				t.Errorf("%s still has %q", where, word)
			}
		}
	}
	check("an object of "+dir, []byte(Git(t, dir, "cat-file", "--batch", "--batch-all-objects")))
	Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(filepath.Join(dir, name), append(data, name...))
		return err
	}))
	if out := Git(t, dir, "fsck", "--strict", "--no-dangling"); out != "" {
		t.Errorf("git says of %s:\n%s", dir, out)
	}
}
