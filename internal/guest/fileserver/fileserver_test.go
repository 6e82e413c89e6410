package fileserver

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

func serve(services wire.Mux) wire.Opener {
	return func(context.Context) (net.Conn, error) {
		ours, theirs, err := unixsock.Pair()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		conn, err := net.FileConn(theirs)
		if err != nil {
			return nil, err
		}
		go func() {
			defer conn.Close()
			services.Answer(conn)
		}()
		return ours, nil
	}
}

// inFolder returns a guest whose workspace is the current directory, a new one.
func inFolder(t *testing.T) wire.Opener {
	dir := t.TempDir()
	t.Chdir(dir)
	return serve(server{dir, filepath.Join(dir, "home")}.services())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func refuses(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestWriteKeepsModeAndLinks(t *testing.T) {
	open := inFolder(t)
	check(t, os.WriteFile("script", []byte("old"), 0o600))
	check(t, os.Chmod("script", 0o751))
	check(t, os.Symlink("script", "soft"))
	check(t, os.WriteFile("one", []byte("old"), 0o600))
	check(t, os.Link("one", "two"))
	for path, wantNew := range map[string]bool{"soft": false, "one": false, "~/a/b": true} {
		if isNew, err := files.Write(t.Context(), open, path, []byte("new")); err != nil || isNew != wantNew {
			t.Errorf("%s: new is %v, %v", path, isNew, err)
		}
	}
	for _, path := range []string{"script", "two", "home/a/b"} {
		holds(t, path, "new")
	}
	if info, _ := os.Stat("script"); info.Mode() != 0o751 {
		t.Errorf("the mode is %v", info.Mode())
	}
	f, err := files.Read(t.Context(), open, ".", 1)
	if want := "home/\none\nscript\nsoft\ntwo\n"; err != nil || !f.IsDir || string(f.Data) != want {
		t.Errorf("the folder has %q (%v), want %q", f.Data, err, want)
	}
}

func TestReplaceSparesAChangedFile(t *testing.T) {
	open := inFolder(t)
	check(t, os.WriteFile("f", []byte("theirs"), 0o600))
	refuses(t, files.Replace(t.Context(), open, "f", []byte("old"), []byte("ours")), "has changed")
	refuses(t, files.Replace(t.Context(), open, "gone", nil, []byte("ours")), "no such file")
	holds(t, "f", "theirs")
	check(t, files.Replace(t.Context(), open, "f", []byte("theirs"), nil))
	holds(t, "f", "")
}

func TestRefusesWhatIsNoFile(t *testing.T) {
	open := inFolder(t)
	check(t, syscall.Mkfifo("pipe", 0o600))
	for path, want := range map[string]string{"pipe": "not a regular file", "/dev/zero": "not a regular file", "pipe/x": "not a directory"} {
		_, err := files.Read(t.Context(), open, path, 1)
		refuses(t, err, want)
		_, err = files.Write(t.Context(), open, path, nil)
		refuses(t, err, want)
	}
	for _, path := range []string{".", "new/"} {
		_, err := files.Write(t.Context(), open, path, nil)
		refuses(t, err, "is a directory")
	}
	_, err := files.Write(t.Context(), open, "big", make([]byte, wire.MaxFile+1))
	refuses(t, err, "limit of 8 MiB")
}

func TestReadsAPartOfALargeFile(t *testing.T) {
	open := inFolder(t)
	data := append(bytes.Repeat([]byte("x"), wire.MaxFile), '\n')
	for line := 2; line <= 100_000; line++ {
		data = fmt.Appendf(data, "%d\n", line)
	}
	check(t, os.WriteFile("log", data, 0o600))
	for line, want := range map[int]string{1: "xxx", 2: "2\n3\n", 100_000: "100000\n", 100_001: ""} {
		f, err := files.Read(t.Context(), open, "log", line)
		if err != nil || !f.IsPart || f.Size != int64(len(data)) || len(f.Data) > wire.FilePart || !bytes.HasPrefix(f.Data, []byte(want)) || want == "" && len(f.Data) > 0 {
			t.Errorf("line %d: got %+v, %.20q, %v", line, f.FileInfo, f.Data, err)
		}
	}
}

func TestBoundsAGuestThatNeverStops(t *testing.T) {
	services := wire.Mux{}
	wire.ReadFile.Handle(services, func(s *wire.Stream, _ wire.ReadRequest) (info wire.FileInfo, err error) {
		for err == nil {
			err = s.Send(wire.Data, make([]byte, wire.MaxPayload))
		}
		return info, err
	})
	_, err := files.Read(t.Context(), serve(services), "f", 1)
	refuses(t, err, "over the limit")
}
