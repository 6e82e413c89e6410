package folderfs

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// listeners has the inode numbers in one filesystem on which some process has an inotify watch.
type listeners map[uint64]bool

// findListeners reads /proc, which makes no request of any filesystem.
func findListeners(device uint64) listeners {
	found := listeners{}
	// The kernel prints a device's number in its internal form.
	onDevice := fmt.Sprintf(" sdev:%x ", unix.Major(device)<<20|unix.Minor(device))
	link := make([]byte, 32)
	for _, pid := range namesIn("/proc") {
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		for _, fd := range namesIn("/proc/" + pid + "/fd") {
			if n, _ := unix.Readlink("/proc/"+pid+"/fd/"+fd, link); n > 0 && string(link[:n]) == "anon_inode:inotify" {
				info, _ := os.ReadFile("/proc/" + pid + "/fdinfo/" + fd)
				found.add(string(info), onDevice)
			}
		}
	}
	return found
}

// add reads lines such as "inotify wd:1 ino:9e7e sdev:2c mask:3ce".
func (l listeners) add(info, onDevice string) {
	for line := range strings.Lines(info) {
		if start, _, ok := strings.Cut(line, onDevice); ok {
			_, number, _ := strings.Cut(start, " ino:")
			if inode, err := strconv.ParseUint(number, 16, 64); err == nil {
				l[inode] = true
			}
		}
	}
}

// hear reports whether a change in dir may reach a listener, through dir or through one of its files.
func (l listeners) hear(dir *node) bool {
	if len(l) == 0 || l[dir.StableAttr().Ino] {
		return len(l) > 0
	}
	for _, child := range dir.Children() {
		if !child.IsDir() && l[child.StableAttr().Ino] {
			return true
		}
	}
	return false
}

// filter drops the events that no listener would get. It keeps those about directories, which may have listeners of their own.
func (l listeners) filter(events []event) []event {
	isHeard := map[*node]bool{}
	return slices.DeleteFunc(events, func(e event) bool {
		if _, isKnown := isHeard[e.dir]; !isKnown {
			isHeard[e.dir] = l.hear(e.dir)
		}
		return len(l) == 0 || !isHeard[e.dir] && e.mask&unix.IN_ISDIR == 0
	})
}

// namesIn makes half the system calls of os.ReadDir, which counts for a hundred processes under emulation.
func namesIn(dir string) (names []string) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // the process has ended
	}
	defer unix.Close(fd)
	var batch [4 << 10]byte
	for {
		n, _ := unix.Getdents(fd, batch[:])
		if n <= 0 {
			return names
		}
		_, _, names = unix.ParseDirent(batch[:n], -1, names)
	}
}
