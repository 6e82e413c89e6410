package mirrors

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/wire"
)

// OfImage returns the mirrors that an image reported when it was built, with those that the files
// of its tools name. It reads the image's layers, lowest first, and never a guest's own disk. The
// answer is cached as in OfHost.
func OfImage(reported Set, layers []string, cache string) Set {
	h := sha256.New()
	_, _ = fmt.Fprintln(h, readerRevision)
	for _, layer := range layers {
		if info, err := os.Stat(layer); err == nil {
			_, _ = fmt.Fprintln(h, info.Size(), info.ModTime().UnixNano())
		}
	}
	found := cached(cache, h.Sum(nil), func() (Set, error) {
		var opened []fs.FS
		for _, layer := range slices.Backward(layers) {
			file, err := os.Open(layer)
			if err != nil {
				return nil, err
			}
			defer file.Close()
			files, err := erofs.Open(file)
			if err != nil {
				return nil, err
			}
			opened = append(opened, files)
		}
		return readImage(opened), nil
	})
	return reported.Over(found)
}

// readImage takes the layers with the topmost first.
func readImage(layers []fs.FS) Set {
	image := system{layers: layers}
	image.env = config.Env{Vars: append(strings.Split(image.text(wire.ImageEnv), "\x00"), "HOME=/root", "PATH=/usr/local/bin:/usr/bin")}
	set := Set{}
	image.addTools(set)
	for key, files := range map[string][]string{aptSources: aptFiles, apkRepositories: {"/etc/apk/repositories", "/etc/apk/repositories.d/*.list"}} {
		if found := image.repositories(files...); len(found) > 0 {
			set.put(key, strings.Join(found, " "))
		}
	}
	return set
}
