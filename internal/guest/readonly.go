package guest

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/hint"
)

// mountReadOnly mounts the drives that follow the root's layers, unless an
// earlier Setup has. It is the VMM that keeps them from being changed.
func (g *initState) mountReadOnly(layers int, places []string) error {
	if g.hasReadOnly || len(places) == 0 || places[0] == "" {
		return nil
	}
	drives, err := probeDrives(1 + layers + len(places))
	if err != nil {
		return err
	}
	for i, place := range places {
		if err = owned.MkdirAll(place); err == nil {
			err = mountAll([]mount{{drives[1+layers+i], place, "erofs", unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV, ""}})
		}
		if err != nil {
			return hint.With(fmt.Errorf("put a read-only disk at %s: %w", place, err), "give --ro-disk another place, or start with --ro-disk none")
		}
	}
	g.hasReadOnly = true
	return nil
}
