package guest

import (
	"io/fs"
	"log"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

// A system has two directories on the disk: one with the changes to the image's folders, and its root.
const systemPrefix, rootPrefix = "system", "root"

// numbered names such a directory. The host resets a sandbox by raising the number in
// this name. That is atomic, which a deletion is not.
func numbered(prefix string, resets int) string {
	if resets == 0 {
		return prefix
	}
	return prefix + "." + strconv.Itoa(resets)
}

// dropOldSystems deletes, in the background, what resets have left behind on the
// disk at dir, but for the systems that the host may yet go back to, and any root that still has a kept folder.
func dropOldSystems(dir string, mounts wire.Mounts) error {
	var wanted []string
	for _, system := range append([]int{mounts.System}, mounts.KeptSystems...) {
		wanted = append(wanted, numbered(systemPrefix, system), numbered(rootPrefix, system))
	}
	for _, kept := range keptDirs {
		wanted = append(wanted, path.Base(path.Dir(findKept(dir, kept))))
	}
	disk, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	go func() {
		defer disk.Close()
		names, _ := fs.Glob(disk.FS(), systemPrefix+"*")
		roots, _ := fs.Glob(disk.FS(), rootPrefix+"*")
		for _, name := range append(names, roots...) {
			if slices.Contains(wanted, name) {
				continue
			}
			if err := disk.RemoveAll(name); err != nil {
				log.Print(err)
			}
		}
	}()
	return nil
}

var readImageEnv = sync.OnceValue(func() []string {
	text, _ := os.ReadFile(wire.ImageEnv)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
})

// imageEnv returns the ENV of a container image, for who.
func imageEnv(who account) (env []string) {
	for _, entry := range readImageEnv() {
		if dirs, ok := strings.CutPrefix(entry, "PATH="); ok {
			entry = "PATH=" + path.Join(who.home, ".local/bin") + ":" + dirs
		}
		env = append(env, entry)
	}
	return env
}
