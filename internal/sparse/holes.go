package sparse

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
)

// probeSize is larger than any filesystem's block, and smaller than any disk.
const probeSize = 4 << 20

// ErrNoHoles reports a filesystem, such as eCryptfs or exFAT, that would store every zero of a disk.
var ErrNoHoles = errors.New("its filesystem has no sparse files, so each disk would take its full size")

// CheckHoles fails with ErrNoHoles unless the empty file f can have holes. It leaves f a few MiB long.
func CheckHoles(f *os.File) error {
	if err := f.Truncate(probeSize); err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil || Allocated(info) < probeSize/2 {
		return err
	}
	return hint.With(fmt.Errorf("cannot use %s: %w", filepath.Dir(f.Name()), ErrNoHoles),
		"set SANDBOX_HOME and SANDBOX_CACHE to folders on ext4, XFS, Btrfs or ZFS; `sudo install -d -m 700 -o $USER /var/lib/sandbox-$USER` makes one, outside any encryption of your home")
}

// CheckHolesIn is CheckHoles for a new file in dir.
func CheckHolesIn(dir string) error {
	f, err := os.CreateTemp(dir, ".sandbox-probe-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	return CheckHoles(f)
}
