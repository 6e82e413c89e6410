package undo

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/sparse"
)

// Entries are kept for MaxAge, while together they take no more than MaxBytes
// and a quarter of the space that would be free without them.
const (
	MaxAge   = 7 * 24 * time.Hour
	MaxBytes = 20 << 30
)

// usageCache saves most commands from measuring every entry.
type usageCache struct {
	// Counted is when the entries were last measured.
	Counted time.Time `json:"counted"`
	// Room is how many bytes may be added before they are measured again.
	Room int64 `json:"room"`
}

const recountAfter = time.Hour

func (s Store) usageFile() string { return filepath.Join(s.Dir, ".tally") }

// Tidy deletes the entries that have expired. Most calls only read one small file.
func (s Store) Tidy() { s.account(0) }

func (s Store) account(added int64) {
	// This fails if the store does not exist, and then there is nothing to do.
	f, err := flock.Try(s.usageFile(), flock.Exclusive)
	if errors.Is(err, flock.ErrHeld) && added > 0 {
		f, err = flock.Wait(context.Background(), s.usageFile(), flock.Exclusive, nil)
	}
	if err != nil {
		return
	}
	defer f.Close()
	var t usageCache
	_ = json.NewDecoder(f).Decode(&t)
	now := time.Now()
	if t.Room -= added; t.Room < 0 || now.Sub(t.Counted).Abs() > recountAfter {
		t = usageCache{now, s.expire(now, s.limit)}
	} else if added == 0 {
		return
	}
	data, _ := json.Marshal(t)
	_, _ = f.WriteAt(data, 0) // the decoder ignores what is left of a longer one
}

// limit returns the most bytes that entries may use, given that they use taken bytes.
func (s Store) limit(taken int64) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(s.Dir, &stat) != nil {
		return MaxBytes
	}
	return min(MaxBytes, (int64(stat.Bavail)*stat.Bsize+taken)/4)
}

// expire deletes the entries that are too old, and the oldest ones that do not fit. It returns
// the remaining room. The latest entry of each kind stays whatever its size; otherwise a large
// sandbox would be lost as soon as it was removed.
func (s Store) expire(now time.Time, limit func(taken int64) int64) (room int64) {
	s.dropUnreadable(now)
	entries, taken := s.all(), int64(0)
	sizes := make([]int64, len(entries))
	for i, e := range entries {
		sizes[i] = e.Size()
		taken += sizes[i]
	}
	room = limit(taken)
	seen := map[Kind]bool{}
	for i, e := range entries {
		isLatest := !seen[e.Kind]
		switch seen[e.Kind] = true; {
		case e.isExpired(now), sizes[i] > room && !isLatest:
			_, _ = remove(e.Dir) // an entry that is in use is deleted next time
		case sizes[i] <= room:
			room -= sizes[i]
		}
	}
	return room
}

func (e Entry) isExpired(now time.Time) bool { return now.Sub(e.Time) > MaxAge }

// dropUnreadable deletes half-removed and damaged entries. It keeps those that a later release
// wrote.
func (s Store) dropUnreadable(now time.Time) {
	for _, dir := range s.folders() {
		if _, err := read(dir); err == nil || errors.Is(err, durable.ErrNewer) {
			continue
		}
		if info, err := os.Stat(dir); err == nil && (now.Sub(info.ModTime()) > MaxAge || strings.HasSuffix(dir, trashSuffix)) {
			_, _ = remove(dir)
		}
	}
}

// Clear deletes every entry that is not in use, and returns the space that this has freed.
func (s Store) Clear() (freed int64, err error) {
	for _, dir := range s.folders() {
		if _, unread := read(dir); errors.Is(unread, durable.ErrNewer) {
			continue
		}
		size, failure := remove(dir)
		if freed += size; !errors.Is(failure, flock.ErrHeld) && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	_ = os.Remove(s.usageFile())
	return freed, err
}

// Forget deletes the entries of these kinds that are about one sandbox.
func (s Store) Forget(machineID string, kinds ...Kind) {
	for _, dir := range s.folders() {
		if !slices.ContainsFunc(kinds, func(kind Kind) bool { return strings.Contains(filepath.Base(dir), "-"+string(kind)+"-") }) {
			continue
		}
		if e, err := read(dir); err == nil && e.MachineID == machineID {
			_, _ = remove(dir)
		}
	}
}

func remove(dir string) (freed int64, err error) {
	lock, err := flock.Try(filepath.Join(dir, lockName), flock.Exclusive)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	return ownBytes(dir), deleteFolder(dir)
}

const trashSuffix = ".trash"

// deleteFolder renames dir first, so that a partly deleted entry is never offered.
func deleteFolder(dir string) error {
	trash := strings.TrimSuffix(dir, trashSuffix) + trashSuffix
	if dir != trash {
		if err := os.Rename(dir, trash); err != nil {
			return err
		}
	}
	return os.RemoveAll(trash)
}

// Size returns the space that deleting the entry would free.
func (e Entry) Size() int64 {
	if e.Undone {
		return ownBytes(e.Dir)
	}
	return ownBytes(e.Dir) + e.Elsewhere
}

// ownBytes returns the space used below dir, excluding files with other hard links, such as a
// sandbox's image.
func ownBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil && info.Sys().(*syscall.Stat_t).Nlink == 1 {
				total += sparse.Allocated(info)
			}
		}
		return nil
	})
	return total
}
