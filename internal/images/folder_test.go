package images

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/store"
)

func pack(t *testing.T, l *Library, dir string) store.Artifact {
	return expect.Must(l.Store.Ensure(t.Context(), expect.Must(l.Folder(t.Context(), dir))))
}

func TestAFolderBringsNothingFromOutside(t *testing.T) {
	top := expect.Files{"secret": "x", "via": "-> dir", "dir/out": "-> ../secret", "dir/tool": "run", "dir/private": "mine", "dir/sub/.git/config": "token"}.Write(t, t.TempDir())
	expect.OK(t, os.Chmod(top+"/dir/tool", 0o700|fs.ModeSetuid))
	expect.OK(t, os.Chmod(top+"/dir/private", 0o600))
	expect.OK(t, syscall.Mkfifo(top+"/dir/pipe", 0o600))
	disk, got := openDisk(t, pack(t, quietLibrary(t), top+"/via").Path(LayerFile)), map[string]string{}
	expect.OK(t, fs.WalkDir(disk, ".", func(name string, _ fs.DirEntry, err error) error {
		got[name] = statIn(disk, name).Mode.String()
		return err
	}))
	expect.Equal(t, got, map[string]string{".": "drwxr-xr-x", "out": "Lrwxr-xr-x", "private": "-rw-r--r--", "sub": "drwxr-xr-x", "tool": "-rwxr-xr-x"})
}

func TestAFolderIsPackedAgainOnlyOnceItHasChanged(t *testing.T) {
	l, dir := quietLibrary(t), expect.Files{"file": "one", ".git/index": ""}.Write(t, t.TempDir())
	before := expect.Must(os.Stat(dir + "/file"))
	first := pack(t, l, dir)
	expect.Files{".git/index": "moved on"}.Write(t, dir)
	expect.Equal(t, pack(t, l, dir).Created, first.Created)

	// As `cp -p` would. The kernel's clock for files ticks only every few milliseconds.
	for was := before.Sys().(*syscall.Stat_t).Ctim; expect.Must(os.Stat(dir+"/file")).Sys().(*syscall.Stat_t).Ctim == was; {
		expect.Files{"file": "two"}.Write(t, dir)
		expect.OK(t, os.Chtimes(dir+"/file", time.Time{}, before.ModTime()))
	}
	expect.Equal(t, string(expect.Must(fs.ReadFile(openDisk(t, pack(t, l, dir).Path(LayerFile)), "file"))), "two")
}
