package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// Where things are in the initramfs while the root is put together.
const (
	diskDir    = "/disk"
	overlayDir = "/overlay"
	newRoot    = "/root"
)

type mount struct {
	source, target, fstype string
	flags                  uintptr
	options                string
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

var kernelMounts = []mount{
	{"proc", "/proc", "proc", inert, ""},
	{"sysfs", "/sys", "sysfs", inert, ""},
	{"cgroup2", cgroupRoot, "cgroup2", inert, ""},
	{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=0755"},
	{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=0620,ptmxmode=0666"},
	{"shm", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
	{"run", "/run", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=0755,size=20%"},
	{"lock", "/run/lock", "tmpfs", inert, "mode=1777,size=5m"},
}

func mountAll(mounts []mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.fstype, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// mountRoot lays the writable disk over the layers, and makes the root of both.
func (g *initState) mountRoot(req wire.SetupRequest) error {
	drives, err := probeDrives(1 + req.Layers)
	if err != nil {
		return err
	}
	var lower []string
	for i, drive := range drives[1:] {
		dir := "/layer" + strconv.Itoa(i)
		if err := mountAll([]mount{{drive, dir, "erofs", unix.MS_RDONLY, ""}}); err != nil {
			return hint.With(err, "the image is damaged: run `sandbox doctor`")
		}
		lower = slices.Insert(lower, 0, dir)
	}
	if req.Scratch && !req.ScratchOnDisk {
		err = mountAll([]mount{{"scratch", diskDir, "tmpfs", 0, "size=80%"}})
	} else {
		err = g.mountDisk(drives[0])
	}
	if err != nil {
		return err
	}
	system := diskDir + "/" + numbered(systemPrefix, req.System)
	upper, work := system+"/upper", system+"/work"
	if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755)); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), upper, work)
	if err := mountAll([]mount{{"overlay", overlayDir, "overlay", unix.MS_NOATIME, options}}); err != nil {
		return err
	}
	if req.Scratch {
		err = mountAll([]mount{{overlayDir, newRoot, "", unix.MS_MOVE, ""}, {upper, wire.ScratchDir, "", unix.MS_BIND, ""}})
	} else if err = mountTopLevel(numbered(rootPrefix, req.System)); err == nil {
		err = dropOldSystems(diskDir, req.Mounts)
	}
	if err == nil && req.Systemd {
		err = mountAll([]mount{{diskDir, handedDisk, "", unix.MS_BIND, ""}})
	}
	if err != nil {
		return err
	}
	return switchRoot()
}

func (g *initState) mountDisk(drive string) error {
	// The disk is sparse: its inode tables already read as zeros.
	m := mount{drive, diskDir, "ext4", unix.MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps"}
	if err := mountAll([]mount{m}); err != nil {
		return err
	}
	return g.disk.open(diskDir)
}

func switchRoot() error {
	for _, dir := range movedMounts {
		if err := mountAll([]mount{{dir, newRoot + dir, "", unix.MS_MOVE, ""}}); err != nil {
			return err
		}
	}
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	return errors.Join(unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/"))
}

// populateDev does the little that programs expect of udev.
func populateDev() error {
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
		os.Chmod("/dev/fuse", 0o666),
	)
}
