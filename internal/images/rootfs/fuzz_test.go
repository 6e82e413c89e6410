package rootfs_test

import (
	"archive/tar"
	"io"
	"path"
	"testing"
)

// A layer's entries are fuzzed, not its bytes, which tar's checksums would stop.
func FuzzLayer(f *testing.F) {
	f.Add("dir", "../..", byte(tar.TypeSymlink), "dir/.wh.x", "", byte(tar.TypeReg))
	f.Add("a/b", "", byte(tar.TypeReg), "c", "a/b", byte(tar.TypeLink))
	f.Fuzz(func(t *testing.T, name1, target1 string, kind1 byte, name2, target2 string, kind2 byte) {
		tree := treeOf(t, file("dir/x", 1))
		for _, h := range []tar.Header{entry(kind1, name1, target1), entry(kind2, name2, target2)} {
			if tar.NewWriter(io.Discard).WriteHeader(&h) != nil || tree.ApplyLayer(tarOf(t, h)) != nil {
				return
			}
		}
		for _, name := range tree.Files() {
			if !path.IsAbs(name) || path.Clean(name) != name {
				t.Fatalf("the tree holds %q", name)
			}
		}
		image(t, tree)
	})
}
