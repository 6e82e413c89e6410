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

// tally spares most commands from measuring every entry. It is only a cache.
type tally struct {
	// Counted is when every entry was last looked at.
	Counted time.Time `json:"counted"`
	// Room is how much more may be added before they are looked at again.
	Room int64 `json:"room"`
}

const recountAfter = time.Hour

func (s Store) tallyFile() string { return filepath.Join(s.Dir, ".tally") }

// Tidy deletes the entries that have expired. Most calls only read one small file.
func (s Store) Tidy() { s.account(0) }

func (s Store) account(added int64) {
	// It fails if there is no store, and so nothing to do.
	f, err := flock.Try(s.tallyFile(), flock.Exclusive)
	if errors.Is(err, flock.ErrHeld) && added > 0 {
		f, err = flock.Wait(context.Background(), s.tallyFile(), flock.Exclusive, nil)
	}
	if err != nil {
		return
	}
	defer f.Close()
	var t tally
	_ = json.NewDecoder(f).Decode(&t)
	now := time.Now()
	if t.Room -= added; t.Room < 0 || now.Sub(t.Counted).Abs() > recountAfter {
		t = tally{now, s.expire(now, s.limit)}
	} else if added == 0 {
		return
	}
	data, _ := json.Marshal(t)
	_, _ = f.WriteAt(data, 0) // the decoder ignores what is left of a longer one
}

// limit returns the bytes that entries may take, given those that they do.
func (s Store) limit(taken int64) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(s.Dir, &stat) != nil {
		return MaxBytes
	}
	return min(MaxBytes, (int64(stat.Bavail)*stat.Bsize+taken)/4)
}

// expire deletes what is too old, and from the oldest on what does not fit. It
// returns the room that is left. The latest entry of each kind stays whatever
// its size, or a large sandbox would be lost the moment it was removed.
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
			_, _ = remove(e.Dir) // one that is in use goes next time
		case sizes[i] <= room:
			room -= sizes[i]
		}
	}
	return room
}

func (e Entry) isExpired(now time.Time) bool { return now.Sub(e.Time) > MaxAge }

// dropUnreadable deletes what kills and damage have left. It leaves the entries
// of a later release to that release.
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
	_ = os.Remove(s.tallyFile())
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

// deleteFolder renames first, so that what a kill leaves of an entry is never offered.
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

// ownBytes leaves out the files that have other names, such as a sandbox's image.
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
