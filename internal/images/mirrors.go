package images

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
)

// mirrorsFile, in an image's artifact, has the package mirrors that its tools use.
const mirrorsFile = "mirrors.json"

// Mirrors returns the package mirrors that the image in dir reported when it was built, if any.
func Mirrors(dir string) (mirrors.Set, error) {
	return readOptionalJSON[mirrors.Set](filepath.Join(dir, mirrorsFile))
}

// AllMirrors adds to Mirrors those that the image's files name, which it returns even with an error.
func AllMirrors(dir string, cache store.Store) (mirrors.Set, error) {
	reported, err := Mirrors(dir)
	return mirrors.OfImage(reported, Layers(dir), cache.Scratch("mirrors")), err
}

// queryMirrors asks the package managers in a builder VM which mirrors they use.
func queryMirrors(ctx context.Context, m *machine.Machine) (set mirrors.Set, err error) {
	err = readScript(ctx, m, mirrors.Script, func(output io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(output, 64<<10))
		set = mirrors.Parse(string(text))
		return err
	})
	return set, err
}

func (l *Library) writeMirrors(out string, set mirrors.Set) error {
	set[mirrors.Debian] = l.guestMirrors()
	return durable.WriteJSON(filepath.Join(out, mirrorsFile), set)
}

// guestMirrors returns the mirrors of the suites in use as a guest reaches them, with spaces between.
func (l *Library) guestMirrors() string {
	var addresses []string
	for _, r := range l.releases {
		addresses = append(addresses, mirrors.ForGuest(r.Mirror()))
	}
	return strings.Join(addresses, " ")
}
