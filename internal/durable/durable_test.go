package durable_test

import (
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
)

func TestWriteFileReplacesWhollyOrNotAtAll(t *testing.T) {
	dir := expect.Files{"f": "old"}.Write(t, t.TempDir())
	err := expect.OnFullDisk(t, func() error { return durable.WriteFile(dir+"/f", make([]byte, 2*expect.Room), 0o600) })
	expect.Is(t, err, syscall.EFBIG)
	expect.Equal(t, expect.Tree(t, dir), expect.Files{"f": "old"})

	expect.OK(t, durable.WriteFile(dir+"/f", []byte("new"), 0o640))
	expect.Equal(t, expect.Tree(t, dir), expect.Files{"f": "new"})
	expect.Equal(t, expect.Must(os.Stat(dir+"/f")).Mode(), 0o640)
}

func TestJSON(t *testing.T) {
	type record struct{ Version, Count int }
	path := t.TempDir() + "/f"
	_, err := durable.ReadJSON[record](path, 2)
	expect.Is(t, err, fs.ErrNotExist)

	expect.OK(t, durable.WriteJSON(path, record{2, 7}))
	expect.Equal(t, expect.Must(durable.ReadJSON[record](path, 2)), record{2, 7})
	expect.Equal(t, expect.Must(os.Stat(path)).Mode(), 0o600)

	for text, want := range map[string]string{
		`{"version": 1}`:                  "",
		`{"version": 3, "count": "many"}`: "/f was written by a newer sandbox (format 3; this one reads up to 2)",
		`{"version": 2, "count": "many"}`: "/f is damaged",
		``:                                "/f is damaged",
	} {
		expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := durable.ReadJSON[record](path, 2)
		expect.Error(t, err, want)
	}
}
