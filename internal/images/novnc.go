package images

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/store"
)

// NoVNC names the artifact with the files of the desktop's viewer.
const NoVNC = "novnc"

// NoVNC returns the recipe of the web page in Debian's package, without the server that the
// package depends on.
func (l *Library) NoVNC() store.Recipe {
	return store.Recipe{Name: NoVNC, Revision: revision(debian.Suite), Plan: func(ctx context.Context) (store.Plan, error) {
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		p, err := index.Package(NoVNC)
		build := func(ctx context.Context, out, _ string) error {
			return l.pull(ctx, "noVNC", []debian.Package{p}, func(file string) error {
				return debian.Walk(file, func(header *tar.Header, content io.Reader) error {
					name, ok := strings.CutPrefix(path.Clean(header.Name), "/usr/share/novnc/")
					if !ok || header.Typeflag != tar.TypeReg {
						return nil
					}
					return writeFile(filepath.Join(out, name), content, 0o644)
				})
			})
		}
		_, version, _ := strings.Cut(p.Version, ":")
		return store.Plan{Source: p.SHA256, Description: "noVNC " + version, Build: build}, err
	}}
}
