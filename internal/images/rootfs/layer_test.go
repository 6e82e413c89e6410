package rootfs_test

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func tarOf(t *testing.T, headers ...tar.Header) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		expect.OK(t, w.WriteHeader(&h))
		expect.Must(w.Write(make([]byte, h.Size)))
	}
	expect.OK(t, w.Close())
	return &archive
}

func TestALayerDeletesOnlyFromThoseBelow(t *testing.T) {
	tree := treeOf(t, file("gone", 1), file("dir/x", 1), file("kept", 1), file("opaque/old", 1), file("opaque/sub/old", 1), file("again", 1))
	expect.OK(t, tree.ApplyLayer(tarOf(t,
		file(".wh.gone", 0), file("./.wh.dir", 0), file("nowhere/.wh.x", 0), file(".wh..", 0), file("kept/.wh..wh..opq", 0),
		file("opaque/sub/before", 1), file("opaque/.wh..wh..opq", 0), file("opaque/after", 1),
		file("again", 2), file(".wh.again", 0),
	)))
	expect.Equal(t, tree.Files(), []string{"/again", "/kept", "/opaque/after", "/opaque/sub/before"})
}

func TestALayerFollowsLinksWithinTheImage(t *testing.T) {
	tree := treeOf(t, file("usr/lib/old", 1), file("usr/lib/target", 1), entry(tar.TypeSymlink, "lib", "usr/lib"),
		entry(tar.TypeSymlink, "usr/up", "../../../lib"), entry(tar.TypeSymlink, "loop", "/loop"))
	expect.OK(t, tree.ApplyLayer(tarOf(t, file("lib/.wh.old", 0), file("usr/up/new", 1), entry(tar.TypeLink, "hard", "lib/target"), file("../out", 1))))
	expect.Equal(t, tree.Files(), []string{"/hard", "/out", "/usr/lib/new", "/usr/lib/target"})
	expect.Error(t, tree.ApplyLayer(tarOf(t, file("loop/x", 0))), "follow the links in /loop")
}

func TestALayerKeepsTheAttributesThatAreSafe(t *testing.T) {
	h := entry(tar.TypeDir, "dir", "")
	h.PAXRecords = map[string]string{"SCHILY.xattr.user.a": "b", "SCHILY.xattr.trusted.overlay.redirect": "/etc", "SCHILY.xattr.com.apple.x": "y"}
	tree := treeOf(t)
	expect.OK(t, tree.ApplyLayer(tarOf(t, h, file("dir/a", 1), entry(tar.TypeLink, "dir/b", "dir/a"))))
	got := image(t, tree)
	expect.Equal(t, stat(got, "dir").Xattrs, map[string]string{"user.a": "b"})
	expect.Equal(t, stat(got, "dir/b").Ino, stat(got, "dir/a").Ino)

	h.PAXRecords["SCHILY.xattr.user.a"] = strings.Repeat("x", 1<<16)
	expect.Error(t, tree.ApplyLayer(tarOf(t, h)), "more extended attributes")
}
