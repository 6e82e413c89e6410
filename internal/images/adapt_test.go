package images

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/wire"
)

func quietLibrary(t *testing.T) *Library {
	return &Library{Store: store.Store{Dir: t.TempDir()}, Progress: func(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }}
}

func openDisk(t *testing.T, path string) fs.FS {
	f := expect.Must(os.Open(path))
	t.Cleanup(func() { _ = f.Close() })
	return expect.Must(erofs.Open(f))
}

func statIn(disk fs.FS, name string) *erofs.Stat {
	return expect.Must(fs.Lstat(disk, name)).Sys().(*erofs.Stat)
}

func TestAdaptTakesOverAnImagesOwnAgent(t *testing.T) {
	tree := expect.Must(rootfs.New(t.TempDir()))
	defer tree.Close()
	expect.OK(t, tree.WriteFile("etc/passwd", []byte("ubuntu:x:1000:1000::/home/ubuntu:/bin/sh\nroot:x:0:0:Root:/root:/bin/sh\nagent:x:77:77::/srv:/bin/false"), 0o644))
	for _, h := range []tar.Header{
		{Typeflag: tar.TypeReg, Name: "usr/bin/bash"}, {Typeflag: tar.TypeSymlink, Name: "bin", Linkname: "usr/bin"},
		{Typeflag: tar.TypeReg, Name: "srv/its", Uid: 77}, {Typeflag: tar.TypeReg, Name: "workspace/copied"}, {Typeflag: tar.TypeReg, Name: "workspaces"},
		{Typeflag: tar.TypeSymlink, Name: "run", Linkname: "/var/run"}, {Typeflag: tar.TypeSymlink, Name: "etc/machine-id", Linkname: "/run/x"},
	} {
		expect.OK(t, tree.Add(&h, strings.NewReader("")))
	}
	expect.OK(t, adapt(tree, oci.Config{Env: []string{"A=1\n2", "HOME=/root", "junk", "B=\x00C=d", "PATH=/it's"}}))
	text := func(name string) string { return string(expect.Must(io.ReadAll(expect.Must(tree.Open(name))))) }
	expect.Equal(t, text("etc/passwd"), "root:x:0:0:Root:/root:/bin/sh\nagent:*:1000:1000::/home/agent:/bin/bash\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\n")
	expect.Equal(t, text("etc/group"), "root:x:0:\nagent:x:1000:\n")
	expect.Equal(t, text(wire.ImageEnv), "A=1\n2\x00PATH=/it's")
	expect.Contains(t, text("etc/profile.d/00-sandbox-path.sh"), `:'/it'\''s'`)

	path := filepath.Join(t.TempDir(), LayerFile)
	expect.OK(t, tree.WriteEROFS(t.Context(), path))
	disk := openDisk(t, path)
	for name, owner := range map[string]uint32{"srv/its": userID, "workspace/copied": userID, "home/agent": userID, "home": 0, "workspaces": 0} {
		expect.Equal(t, statIn(disk, name).UID, owner)
	}
	for name, mode := range map[string]string{"run": "drwxr-xr-x", "tmp": "dtrwxrwxrwx", "etc/machine-id": "-rw-r--r--"} {
		expect.Equal(t, statIn(disk, name).Mode.String(), mode)
	}
}
