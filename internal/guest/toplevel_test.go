package guest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func writeFiles(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		expect.OK(t, os.MkdirAll(filepath.Dir(dir+name), 0o755))
		expect.OK(t, os.WriteFile(dir+name, []byte(name), 0o644))
	}
}

// The first release kept these folders at the top of the disk.
func TestKeptFoldersFollowTheRoot(t *testing.T) {
	disk, image := t.TempDir(), t.TempDir()
	writeFiles(t, disk, "/workspace/work", "/home/agent/own")
	writeFiles(t, image, "/home/agent/skeleton", "/memory/stale")
	for _, root := range []string{"root", "root", "root.1", "root"} {
		expect.Must(fillRoot(disk+"/"+root, image))
		for _, dir := range keptDirs {
			expect.OK(t, keepIn(disk, root, dir, image))
		}
		found := expect.Must(filepath.Glob(disk + "/root*/*/*"))
		expect.Equal(t, strings.ReplaceAll(strings.Join(found, " "), disk+"/"+root+"/", ""), "home/agent workspace/work")
		expect.Equal(t, string(expect.Must(os.ReadFile(disk+"/home/agent/own"))), "/home/agent/own")
	}
}

func TestARootMountsOnlyWhatHasContent(t *testing.T) {
	root, image := t.TempDir(), t.TempDir()
	writeFiles(t, image, "/usr/bin/sh", "/entrypoint", "/run/stale", "/home/agent/skeleton")
	expect.OK(t, os.Symlink("usr/bin", image+"/bin"))
	expect.OK(t, os.Mkdir(image+"/tmp", 0o777))
	expect.OK(t, os.Chmod(image+"/tmp", 0o777|os.ModeSticky))
	for range 2 {
		expect.Equal(t, strings.Join(expect.Must(fillRoot(root, image)), " "), "/entrypoint /usr")
	}
	expect.Equal(t, expect.Must(os.Readlink(root+"/bin")), "usr/bin")
	expect.Equal(t, expect.Must(os.Stat(root+"/tmp")).Mode(), os.ModeDir|os.ModeSticky|0o777)
}
