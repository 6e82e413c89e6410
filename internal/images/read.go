package images

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"
)

// readFromImage returns a file of the topmost layer that has it, or nil.
func readFromImage(layers []string, name string) (data []byte) {
	const limit = 64 << 20
	read := func(files fs.FS) error {
		content, err := files.Open(strings.TrimPrefix(name, "/"))
		if err != nil {
			return err
		}
		defer content.Close()
		data, err = io.ReadAll(io.LimitReader(content, limit))
		return err
	}
	for _, layer := range slices.Backward(layers) {
		if withLayer(layer, read) == nil {
			return data
		}
	}
	return nil
}

// withLayer calls use with the files of the EROFS image at path.
func withLayer(path string, use func(fs.FS) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	files, err := erofs.Open(f)
	if err != nil {
		return err
	}
	return use(files)
}
