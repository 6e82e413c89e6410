package rootfs_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

func file(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}
}

func entry(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func treeOf(t *testing.T, headers ...tar.Header) *rootfs.Tree {
	tree := expect.Must(rootfs.New(t.TempDir()))
	t.Cleanup(func() { expect.OK(t, tree.Close()) })
	for _, h := range headers {
		expect.OK(t, tree.Add(&h, bytes.NewReader(expect.Noise(1, int(h.Size)))))
	}
	return tree
}

func image(t *testing.T, tree *rootfs.Tree) fs.FS {
	path := filepath.Join(t.TempDir(), "image")
	expect.OK(t, tree.WriteEROFS(t.Context(), path))
	return expect.Must(erofs.Open(bytes.NewReader(expect.Must(os.ReadFile(path)))))
}

func stat(image fs.FS, name string) *erofs.Stat {
	return expect.Must(fs.Lstat(image, name)).Sys().(*erofs.Stat)
}

func TestTheImageHoldsWhatWasAdded(t *testing.T) {
	got := image(t, treeOf(t,
		file("bin/sudo", 1),
		tar.Header{Typeflag: tar.TypeReg, Name: "./bin/sudo", Size: 10000, Mode: 0o4755, Uid: 70000, Gid: 5, ModTime: time.Unix(1e9, 0),
			PAXRecords: map[string]string{"SCHILY.xattr.security.capability": "\x01\x00"}},
		tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o1777},
		tar.Header{Typeflag: tar.TypeChar, Name: "null", Mode: 0o666, Devmajor: 1, Devminor: 3},
		entry(tar.TypeLink, "hard", "./bin/sudo"), entry(tar.TypeSymlink, "soft", "bin/sudo"), entry(tar.TypeFifo, "../../a/pipe", ""),
	))
	for name, want := range map[string]string{
		"bin/sudo": "urwxr-xr-x 70000:5 0", "hard": "urwxr-xr-x 70000:5 0", "bin": "dtrwxrwxrwx 0:0 0",
		"null": "Dcrw-rw-rw- 0:0 259", "a": "drwxr-xr-x 0:0 0", "a/pipe": "p--------- 0:0 0",
	} {
		s := stat(got, name)
		expect.Equal(t, fmt.Sprintf("%v %d:%d %d", s.Mode, s.UID, s.GID, s.Rdev), want)
	}
	expect.Equal(t, stat(got, "hard").Mtime, 1e9)
	expect.Equal(t, stat(got, "hard").Xattrs, map[string]string{"security.capability": "\x01\x00"})
	expect.Equal(t, expect.Must(fs.ReadLink(got, "soft")), "bin/sudo")
	expect.Equal(t, expect.Must(fs.ReadFile(got, "hard")), expect.Noise(1, 10000))
}

func TestOverlayAppliesDeletions(t *testing.T) {
	tree := treeOf(t, file("gone", 1), file("gone-too/x", 1), file("merged/old", 1), file("opaque/old", 1), file("was-dir/x", 1))
	opaque := entry(tar.TypeDir, "./opaque/", "")
	opaque.PAXRecords = map[string]string{"SCHILY.xattr.trusted.overlay.opaque": "y", "SCHILY.xattr.user.mine": "kept"}
	var upper bytes.Buffer
	w := tar.NewWriter(&upper)
	for _, h := range []tar.Header{
		entry(tar.TypeDir, "./", ""), entry(tar.TypeChar, "./gone", ""), entry(tar.TypeLink, "./gone-too", "./gone"),
		entry(tar.TypeDir, "./merged/", ""), file("./merged/new", 0), opaque, entry(tar.TypeLink, "./opaque/new", "./merged/new"), file("./was-dir", 0),
	} {
		expect.OK(t, w.WriteHeader(&h))
	}
	expect.OK(t, w.Close())
	expect.OK(t, tree.Overlay(&upper))
	expect.Equal(t, tree.Files(), []string{"/merged/new", "/merged/old", "/opaque/new", "/was-dir"})
	got := image(t, tree)
	expect.Equal(t, len(expect.Must(fs.ReadDir(got, "."))), 3)
	expect.Equal(t, stat(got, "opaque").Xattrs, map[string]string{"user.mine": "kept"})
}

func TestAddChangesKeepsOnlyTheDeletionsThatLowerLayersNeed(t *testing.T) {
	tree := treeOf(t, file("own/x", 1), file("merged/old", 1), file("opaque/old", 1))
	opaque := entry(tar.TypeDir, "./opaque", "")
	opaque.PAXRecords = map[string]string{"SCHILY.xattr.trusted.overlay.opaque": "y"}
	var upper bytes.Buffer
	w := tar.NewWriter(&upper)
	for _, h := range []tar.Header{entry(tar.TypeChar, "./own", ""), entry(tar.TypeChar, "./lower", ""), entry(tar.TypeDir, "./merged", ""), opaque} {
		expect.OK(t, w.WriteHeader(&h))
	}
	expect.OK(t, w.Close())
	expect.OK(t, tree.AddChanges(&upper, func(name string) bool { return name == "./lower" }))
	expect.Equal(t, tree.Files(), []string{"/merged/old"})
	got := image(t, tree)
	expect.Equal(t, expect.Must(fs.Glob(got, "*")), []string{"lower", "merged", "opaque"})
	expect.Equal(t, stat(got, "opaque").Xattrs, map[string]string{"trusted.overlay.opaque": "y"})
}

func TestOpenFollowsLinksWithinTheTree(t *testing.T) {
	tree := treeOf(t, file("lib/real", 5), entry(tar.TypeSymlink, "lib/near", "real"), entry(tar.TypeSymlink, "far", "/lib/near"),
		entry(tar.TypeSymlink, "loop", "loop"), entry(tar.TypeSymlink, "host", "/proc/self/status"))
	expect.Equal(t, expect.Must(io.ReadAll(expect.Must(tree.Open("far")))), expect.Noise(1, 5))
	for _, name := range []string{"loop", "host", "lib"} {
		_, err := tree.Open(name)
		expect.Is(t, err, fs.ErrNotExist)
	}
}

func TestAddRefuses(t *testing.T) {
	tree := treeOf(t, file("dir/file", 1), entry(tar.TypeSymlink, "link", "dir"))
	for want, h := range map[string]tar.Header{
		"link, which is not a directory": file("link/x", 0),
		"dir, which is not a file":       entry(tar.TypeLink, "x", "dir"),
		"lost, which is not a file":      entry(tar.TypeLink, "x", "lost"),
		"names of up to":                 file(strings.Repeat("x", 5000), 0),
		"up to 255 bytes":                file(strings.Repeat("x", 256)+"/y", 0),
		"limited to 32 GiB":              file("x", 1<<62),
		"EOF":                            file("x", 10),
	} {
		expect.Error(t, tree.Add(&h, strings.NewReader("short")), want)
	}
	expect.Equal(t, tree.Files(), []string{"/dir/file"})
}

// As in BusyBox's image. The names fill several blocks of one directory, and part of another.
func TestHardLinksShareAnInode(t *testing.T) {
	headers := []tar.Header{file("bin/busybox", 1<<20), file("bin/other", 1), entry(tar.TypeLink, "a/first", "bin/busybox")}
	for i := range 600 {
		headers = append(headers, entry(tar.TypeLink, fmt.Sprint("bin/applet", i), "bin/busybox"))
	}
	got := image(t, treeOf(t, append(headers, file("bin/applet7", 2))...))
	first := stat(got, "a/first")
	expect.Equal(t, first.Nlink, 601)
	for _, e := range expect.Must(fs.ReadDir(got, "bin")) {
		expect.Equal(t, stat(got, "bin/"+e.Name()).Ino == first.Ino, e.Name() != "other" && e.Name() != "applet7")
	}
	expect.Equal(t, expect.Must(fs.ReadFile(got, "bin/applet599")), expect.Noise(1, 1<<20))
}

func TestAFullDiskIsReported(t *testing.T) {
	tree := treeOf(t, file("big", 2*expect.Room))
	expect.Is(t, expect.OnFullDisk(t, func() error { return tree.WriteEROFS(t.Context(), filepath.Join(t.TempDir(), "image")) }), syscall.EFBIG)
	expect.Is(t, expect.OnFullDisk(t, func() error { return tree.WriteFile("more", []byte("x"), 0) }), syscall.EFBIG)
}
