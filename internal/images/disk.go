package images

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
)

const blankFile = "ext4.packed"

// The disk reads as zeros already, so no table or journal needs writing, and
// with sparse_super2 it has two backups of its superblock rather than dozens.
const formatScript = "mke2fs -q -t ext4 -b 4096 -m 1 -e remount-ro -O sparse_super2,^resize_inode -J size=64 " +
	"-E assume_storage_prezeroed=1,nodiscard /dev/vda"

// BlankDisk returns the recipe of an empty ext4 filesystem of the given size.
func (l *Library) BlankDisk(size spec.Size) store.Recipe {
	build := func(ctx context.Context, out, scratch string) error {
		image, err := l.Store.Ensure(ctx, l.Headless())
		if err != nil {
			return err
		}
		b, err := l.newBuilder(ctx, scratch)
		if err != nil {
			return err
		}
		_, finish := l.Progress(fmt.Sprintf("Formatting a blank %v disk", size), 0)
		defer finish()
		m, err := b.boot(ctx, Layers(image.Dir), int64(size))
		if err != nil {
			return err
		}
		defer m.Kill()
		if err := m.Script(ctx, formatScript, nil); err != nil {
			return fmt.Errorf("format a disk: %w", err)
		}
		m.Kill()
		return PackDisk(b.disk(), out)
	}
	return store.Recipe{Name: "disk-" + size.String(), Revision: revision(formatScript), Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Description: fmt.Sprintf("blank ext4, %v", size), Build: build}, nil
	}}
}

// growScript runs offline, since the kernel cannot resize a filesystem with sparse_super2. The
// status 1 of e2fsck means that it has put something right, as after a crash. On a full disk,
// resize2fs gets the bitmap wrong around the old backup superblock. -p mends that, and fails on worse.
const growScript = `e2fsck -fp /dev/vda || [ $? = 1 ]
RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1 resize2fs /dev/vda
e2fsck -fp /dev/vda || [ $? = 1 ]`

// GrowDisk enlarges a disk and its filesystem in place. It uses the disk's directory as scratch space.
func (l *Library) GrowDisk(ctx context.Context, disk string, size spec.Size) error {
	image, err := l.Store.Ensure(ctx, l.Headless())
	if err != nil {
		return err
	}
	b, err := l.newBuilder(ctx, filepath.Dir(disk))
	if err != nil {
		return err
	}
	if err := os.Truncate(disk, int64(size)); err != nil {
		return err
	}
	c := b.config(Layers(image.Dir))
	c.Disk = disk
	m, err := machine.Boot(ctx, b.driver, c)
	if err != nil {
		return err
	}
	defer m.Kill()
	return m.Script(ctx, growScript, nil)
}

// PackDisk puts a disk into the artifact that is being built in out.
func PackDisk(disk, out string) error {
	from, err := os.Open(disk)
	if err != nil {
		return err
	}
	defer from.Close()
	return PackOpenDisk(from, out)
}

// PackOpenDisk is PackDisk for a disk that may no longer have a name.
func PackOpenDisk(from *os.File, out string) error {
	to, err := os.Create(filepath.Join(out, blankFile))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(to)
	return errors.Join(sparse.Pack(buffered, from), buffered.Flush(), to.Close())
}

// PackedDisk returns the file in which an artifact has what PackDisk gave it.
func PackedDisk(a store.Artifact) string { return a.Path(blankFile) }

// WriteDisk makes a sparse disk at path from an artifact that PackDisk made.
func WriteDisk(blank store.Artifact, path string) error {
	from, err := os.Open(PackedDisk(blank))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = sparse.CheckHoles(to); err == nil {
		err = sparse.Unpack(to, from)
	}
	return cmp.Or(err, to.Close())
}
