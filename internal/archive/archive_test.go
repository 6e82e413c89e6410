package archive_test

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/archive"
	"github.com/sandbox/sandbox/internal/expect"
)

type files = expect.Files

func cp(source, destination string, opts archive.Options) error {
	var stream bytes.Buffer
	if err := archive.Pack(&stream, source); err != nil {
		return err
	}
	if !filepath.IsAbs(destination) {
		destination = expect.Must(os.Getwd()) + "/" + destination
	}
	return archive.Unpack(&stream, archive.Name(source), destination, opts)
}

func TestRoundTrip(t *testing.T) {
	tree := files{
		"run": "#!", "ro/file": "x", "empty": "", "hollow": expect.Dir, "link": "-> ro", "dangling": "-> /no/\xff",
		"new\nline": "1", "\xff\xfe": "2", "-rf ...": "3", strings.Repeat("é", 127): "4", ".git/HEAD": "5",
	}
	from, to := tree.Write(t, t.TempDir()), filepath.Join(t.TempDir(), "copy")
	modes := map[string]fs.FileMode{"run": 0o751, "ro/file": 0o400, "ro": 0o500 | fs.ModeDir, ".": 0o750 | fs.ModeDir}
	then := time.Unix(1e9, 0)
	for name, mode := range modes {
		expect.OK(t, os.Chmod(filepath.Join(from, name), mode))
		expect.OK(t, os.Chtimes(filepath.Join(from, name), then, then))
	}
	t.Cleanup(func() { _, _ = os.Chmod(from+"/ro", 0o700), os.Chmod(to+"/ro", 0o700) })
	expect.OK(t, cp(from, to, archive.Options{}))
	expect.Equal(t, expect.Tree(t, to), tree)
	for name, mode := range modes {
		info := expect.Must(os.Stat(filepath.Join(to, name)))
		expect.Equal(t, info.Mode(), mode)
		expect.Equal(t, info.ModTime(), then)
	}
}

func TestPlacementIsThatOfCp(t *testing.T) {
	before := files{"f": "new", "src/a": "a", "to-f": "-> f", "old": "old", "dir/sub/b": "b", "to-sub": "-> dir/sub", "r/.git/x": "x", "to-git": "-> r/.git"}
	for _, c := range []struct {
		source, destination string
		added               files
		err                 string
	}{
		{"f", "g", files{"g": "new"}, ""},
		{"f", "old", files{"old": "new"}, ""},
		{"f", "dir", files{"dir/f": "new"}, ""},
		{"f", "to-sub", files{"dir/sub/f": "new"}, ""},
		{"f", "to-sub/..", files{"dir/f": "new"}, ""},
		{"to-f", "dir/", files{"dir/to-f": "new"}, ""},
		{"src", "fresh", files{"fresh/a": "a"}, ""},
		{"src", "fresh/", files{"fresh/a": "a"}, ""},
		{"src/", "dir", files{"dir/src/a": "a"}, ""},
		{"src/.", "dir", files{"dir/a": "a"}, ""},
		{"f", "fresh/", nil, "there is no directory DIR/fresh/"},
		{"f", "no/g", nil, "there is no directory DIR/no"},
		{"src", "old", nil, "with a directory"},
		{"missing", "g", nil, "no such file"},
		{os.DevNull, "g", nil, "neither a file nor a directory"},
		{"f", "r/.git", nil, "git would run"},
		{"f", "to-git/config", nil, "git would run"},
		{"src", ".Git", nil, "git would run"},
	} {
		t.Run(c.source+" "+c.destination, func(t *testing.T) {
			dir, want := before.Write(t, t.TempDir()), maps.Clone(before)
			t.Chdir(dir)
			expect.Error(t, cp(c.source, c.destination, archive.Options{RefuseGit: true}), strings.ReplaceAll(c.err, "DIR", dir))
			maps.Copy(want, c.added)
			expect.Equal(t, expect.Tree(t, dir), want)
		})
	}
}

func TestDotDotIsTheRealParentOfALinkedWorkingDirectory(t *testing.T) {
	dir := files{"real/sub/f": "x", "link": "-> real/sub"}.Write(t, t.TempDir())
	t.Chdir(filepath.Join(dir, "link"))
	expect.OK(t, cp("f", "..", archive.Options{}))
	expect.Equal(t, expect.Tree(t, dir), files{"real/sub/f": "x", "real/f": "x", "link": "-> real/sub"})
}

func TestAFileThatClaimsToBeEmptyIsRead(t *testing.T) {
	dir := t.TempDir()
	expect.OK(t, cp("/proc/self/status", dir, archive.Options{}))
	expect.Contains(t, expect.Tree(t, dir)["status"], "Pid:")
}

func file(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644}
}

func folder(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func stream(headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		expect.Must(0, w.WriteHeader(&h))
		expect.Must(w.Write(bytes.Repeat([]byte("x"), int(max(h.Size, 0)))))
	}
	expect.Must(0, w.Close())
	return b.Bytes()
}

func inDir(headers ...tar.Header) []byte {
	return stream(append([]tar.Header{folder(".")}, headers...)...)
}

const outside = "outside what was asked for"

var hostile = map[string]struct {
	stream  []byte
	added   files // to the destination
	skipped int
	err     string
}{
	"another top":          {stream(folder("..")), nil, 0, "begins with"},
	"a link at the top":    {stream(link(".", "..")), nil, 0, "begins with"},
	"dot dot":              {inDir(file("../secret", 1)), nil, 0, outside},
	"dot dot inside":       {inDir(folder("a"), file("a/../../secret", 1)), files{"a": expect.Dir}, 0, outside},
	"absolute":             {inDir(file("/secret", 1)), nil, 0, outside},
	"the top again":        {inDir(link(".", "..")), nil, 0, outside},
	"through its link":     {inDir(link("l", ".."), file("l/secret", 1)), files{"l": "-> .."}, 0, outside},
	"into its link":        {inDir(link("l", ".git"), folder("l"), file("l/config", 1)), files{"l": "-> .git"}, 0, "will not replace"},
	"over its link":        {inDir(link("l", "../secret"), file("l", 1)), files{"l": "x"}, 0, ""},
	"over a link to git":   {inDir(link("l", ".git/config"), file("l", 1)), files{"l": "x"}, 0, ""},
	"a link for a folder":  {inDir(folder("a"), link("a", ".."), file("a/secret", 1)), files{"a": expect.Dir}, 0, "will not replace"},
	"git":                  {inDir(folder(".git"), file(".git/config", 1), file(".gitignore", 1)), files{".gitignore": "x"}, 1, ""},
	"git unannounced":      {inDir(file(".git/config", 1)), nil, 0, outside},
	"git in disguise":      {inDir(folder(".GIT"), file(".GIT/config", 1), file(".gIt. ", 1), link(".Git", "a")), nil, 3, ""},
	"git on NTFS":          {inDir(folder("GIT~1"), file("GIT~1/config", 1), file(".git:x", 1)), nil, 2, ""},
	"git below":            {inDir(folder("a"), file("a/.git", 1)), files{"a": expect.Dir}, 1, ""},
	"a hard link":          {inDir(tar.Header{Typeflag: tar.TypeLink, Name: "h", Linkname: "../secret"}), nil, 1, ""},
	"devices":              {inDir(tar.Header{Typeflag: tar.TypeBlock, Name: "b"}, tar.Header{Typeflag: tar.TypeFifo, Name: "p"}), nil, 2, ""},
	"setuid":               {inDir(tar.Header{Typeflag: tar.TypeReg, Name: "s", Mode: 0o7755}, tar.Header{Typeflag: tar.TypeDir, Name: "d", Mode: 0o7755}), files{"s": "", "d": expect.Dir}, 0, ""},
	"too large":            {inDir(file("old", limit)), nil, 0, "larger than the limit"},
	"too large, skipped":   {inDir(folder(".git"), file(".git/x", limit)), nil, 1, "larger than the limit"},
	"a negative size":      {inDir(tar.Header{Typeflag: tar.TypeFifo, Name: "p", Size: -1 << 40}, file("old", limit)), nil, 1, "larger than the limit"},
	"cut within a file":    {inDir(file("old", 2000))[:2000], nil, 0, "cut short"},
	"cut between entries":  {inDir(file("a", 1), file("b", 1))[:3*512], files{"a": "x"}, 0, "cut short"},
	"cut before it begins": {nil, nil, 0, "cut short"},
}

const limit = 8 << 10

// unpack checks what must hold whatever the stream, and returns the destination's files.
func unpack(t *testing.T, stream []byte) (_ files, skipped int, err error) {
	dir := files{"secret": "s", "to/old": "old", "to/.git/config": "c"}.Write(t, t.TempDir())
	to := filepath.Join(dir, "to")
	err = archive.Unpack(bytes.NewReader(stream), ".", to, archive.Options{Limit: limit, RefuseGit: true, Skipped: func(string, string) { skipped++ }})
	expect.OK(t, filepath.WalkDir(to, func(path string, entry fs.DirEntry, _ error) error {
		mode := expect.Must(entry.Info()).Mode()
		expect.Equal(t, mode&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink), 0)
		if mode&fs.ModeSymlink != 0 {
			return nil
		}
		return os.Chmod(path, 0o700) // a stream may make it unreadable
	}))
	rest, inside := expect.Tree(t, dir), expect.Tree(t, to)
	maps.DeleteFunc(rest, func(name, _ string) bool {
		return strings.HasPrefix(name, "to/") && !strings.Contains(strings.ToLower(name)+"/", "/.git/") && !strings.Contains(name, ".sandbox-cp-")
	})
	expect.Equal(t, rest, files{"secret": "s", "to/.git/config": "c"})
	return inside, skipped, err
}

func TestHostileStreams(t *testing.T) {
	for name, c := range hostile {
		t.Run(name, func(t *testing.T) {
			got, skipped, err := unpack(t, c.stream)
			expect.Error(t, err, c.err)
			want := files{"old": "old", ".git/config": "c"}
			maps.Copy(want, c.added)
			expect.Equal(t, got, want)
			expect.Equal(t, skipped, c.skipped)
		})
	}
}

func FuzzUnpack(f *testing.F) {
	for _, c := range hostile {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) { _, _, _ = unpack(t, stream) })
}

func TestDepthIsLimited(t *testing.T) {
	var nested []tar.Header
	for name := "d"; len(nested) < 300; name += "/d" {
		nested = append(nested, folder(name))
	}
	expect.Error(t, archive.Unpack(bytes.NewReader(inDir(nested...)), ".", t.TempDir(), archive.Options{}), "nested deeper")
}

func TestAFullDiskKeepsTheOldFile(t *testing.T) {
	dir, big := files{"f": "old"}.Write(t, t.TempDir()), stream(file(".", 2*expect.Room))
	err := expect.OnFullDisk(t, func() error { return archive.Unpack(bytes.NewReader(big), "f", dir, archive.Options{}) })
	expect.Is(t, err, syscall.EFBIG)
	expect.Error(t, err, "/f: ")
	expect.Equal(t, expect.Tree(t, dir), files{"f": "old"})
}
