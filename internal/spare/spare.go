// Package spare saves a throwaway the copy of a large disk. When one has ended, a process in the background
// compares its disk with the packed original and takes back every change, and the next throwaway gets that file.
// So a start costs a rename, and the host's drive is spared all but the changes.
package spare

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/sparse"
)

// RecyclerName is the argv[0] that makes this binary call Recycle.
const RecyclerName = "sandbox-recycler"

const (
	usedPrefix = "used-"
	// most is how many spares a store keeps.
	most = 3
	// abandoned is the age of a used disk whose recycler must have been killed.
	abandoned = 10 * time.Minute
)

// Store is a directory of spare disks, on the filesystem of the sandboxes.
type Store struct{ Dir string }

// Original is a disk as sparse.Pack has written it, and a digest that identifies its content.
type Original struct{ Packed, Digest string }

// path holds the ID of the host's boot. Nothing here is flushed, so after a power cut no spare can be trusted.
func (s Store) path(o Original) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return filepath.Join(s.Dir, o.Digest+"-"+strings.TrimSpace(string(boot))), err
}

// Take moves a spare copy of o to path, and reports whether there was one.
func (s Store) Take(o Original, path string) bool {
	spare, err := s.path(o)
	return err == nil && os.Rename(spare, path) == nil
}

// Used is a second name for a disk that was a copy of an original.
type Used struct{ path, packed, spare string }

// Retain keeps the disk at path from going with its sandbox. It returns nil if no spare of o is wanted.
func (s Store) Retain(o Original, path string) *Used {
	spare, err := s.path(o)
	if _, missing := os.Stat(spare); err != nil || missing == nil || o.Digest == "" {
		return nil
	}
	used := &Used{filepath.Join(s.Dir, usedPrefix+rand.Text()), o.Packed, spare}
	if os.MkdirAll(s.Dir, 0o700) != nil || os.Link(path, used.path) != nil {
		return nil
	}
	return used
}

// Release starts a recycler, or drops the name if a sandbox still has the disk. It may be called on nil.
func (u *Used) Release() {
	if u == nil {
		return
	}
	recycler := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{RecyclerName, u.path, u.packed, u.spare}, Dir: "/", Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if !isOnlyName(u.path) || recycler.Start() != nil {
		_ = os.Remove(u.path)
		return
	}
	go func() { _ = recycler.Wait() }() // a long-lived front would otherwise collect zombies
}

func isOnlyName(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && stat.Nlink == 1
}

// Recycle turns the used disk into the spare copy of packed, or else deletes it.
func Recycle(used, packed, spare string) error {
	defer os.Remove(used)
	defer Store{filepath.Dir(spare)}.tidy()
	// A VMM holds this lock for as long as it can write.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	disk, err := os.OpenFile(used, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	if err := flock.WaitFile(ctx, disk, flock.Exclusive); err != nil {
		return err
	}
	original, err := os.Open(packed)
	if err != nil {
		return err
	}
	defer original.Close()
	if err := sparse.Revert(disk, original); err != nil {
		return err
	}
	if err := disk.Close(); err != nil {
		return err
	}
	return os.Rename(used, spare)
}

// tidy deletes all but the newest spares, and what killed processes have left.
func (s Store) tidy() {
	type file struct {
		name string
		age  time.Duration
	}
	var spares []file
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		var stat syscall.Stat_t
		name := filepath.Join(s.Dir, entry.Name())
		if syscall.Stat(name, &stat) != nil {
			continue
		}
		if age := time.Since(time.Unix(stat.Ctim.Unix())); !strings.HasPrefix(entry.Name(), usedPrefix) {
			spares = append(spares, file{name, age})
		} else if age > abandoned {
			_ = os.Remove(name)
		}
	}
	slices.SortFunc(spares, func(a, b file) int { return cmp.Compare(a.age, b.age) })
	for _, old := range spares[min(most, len(spares)):] {
		_ = os.Remove(old.name)
	}
}
