package mcp

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestWriteReplacesOnlyWhatWasRead(t *testing.T) {
	long := strings.Repeat(strings.Repeat("x", 99)+"\n", maxText*3/2/100)
	place, s := memory.Place{Env: new(config.ProcessEnv()), Dir: t.TempDir()}, &server{}
	memorytest.Write(t, place.Dir, map[string]string{"a.md": "caf\xe9\r\n", "wide.md": "\xff\xfeh\x00\n\x00", "empty.md": "", "long.md": long})
	expect.Must(memory.Init(t.Context(), place, ""))
	v := expect.Must(memory.Open(t.Context(), place))
	defer v.Close()
	show := func(id string, offset int) { expect.Must(s.memoryShow(t.Context(), v, showInput{id, offset})) }
	write := func(path, content string) error {
		_, err := s.memoryWrite(t.Context(), v, noteWriteInput{Path: path, Content: content})
		return err
	}

	for _, path := range []string{"a.md", "wide.md", "empty.md"} {
		expect.Is(t, write(path, "blind\n"), memory.ErrUnseen)
		show(path, 0)
		check(t, write(path, "one\n"))
		check(t, write(path, "two\n"))
	}

	memorytest.Write(t, place.Dir, map[string]string{"a.md": "the user's\n"})
	expect.Is(t, write("a.md", "three\n"), memory.ErrUnseen)
	expect.Equal(t, memorytest.Read(t, place.Dir)["a.md"], "the user's\n")

	check(t, os.Remove(filepath.Join(place.Dir, "a.md")))
	expect.Is(t, write("a.md", "three\n"), memory.ErrDeleted)
	check(t, write("a.md", "three\n"))

	show("long", maxText/100+1)
	show("long", 0)
	expect.Is(t, write("long.md", "short\n"), memory.ErrUnseen)
	show("long", maxText/100+1)
	check(t, write("long.md", "short\n"))
}
