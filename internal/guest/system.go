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

const systemPrefix = "system"

// systemDir names the directory of the disk that holds the changes to the image.
// The host resets a sandbox by raising the number in this name. That is atomic, which a deletion is not.
func systemDir(resets int) string {
	if resets == 0 {
		return systemPrefix
	}
	return systemPrefix + "." + strconv.Itoa(resets)
}

// dropOldSystems deletes, in the background, what resets have left behind on the
// disk at dir, but for the systems that the host may yet go back to.
func dropOldSystems(dir string, mounts wire.Mounts) error {
	wanted := []string{systemDir(mounts.System)}
	for _, kept := range mounts.KeptSystems {
		wanted = append(wanted, systemDir(kept))
	}
	disk, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	go func() {
		defer disk.Close()
		names, _ := fs.Glob(disk.FS(), systemPrefix+"*")
		for _, name := range names {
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
