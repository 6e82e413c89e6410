package workspace

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// receiver is the guest's side of a push.
type receiver struct {
	*line
	tree    *tree
	staging *staging
	// seen is what the host was told, for the paths where that is something.
	seen    map[string]stat
	arrived []file
}

func (g guest) receive(s *wire.Stream, req wire.PushRequest) (reply wire.Pushed, err error) {
	r := receiver{line: newLine(s), seen: map[string]stat{}}
	if r.tree, err = openTree(g.dir); err != nil {
		return reply, err
	}
	defer r.tree.close()
	if r.staging, err = stage(context.Background(), r.tree); err != nil {
		return reply, err
	}
	defer r.staging.close()
	// The host must not record what a crash could take back, nor may a crash leave
	// half a file in place: either would pass for the guest's own change.
	flush := func() error {
		if req.Volatile {
			return nil
		}
		return g.flush()
	}
	for _, step := range []func() error{r.answer, r.stageAll, flush} {
		if err := step(); err != nil {
			return reply, err
		}
	}
	failed, err := r.commit()
	if err != nil {
		return reply, err
	}
	g.remember(slices.DeleteFunc(r.arrived, func(f file) bool { return isGits(f.path) }), os.O_APPEND)
	for _, dir := range req.Repos {
		if err := follow(g.dir + "/" + dir); err != nil {
			reply.Problem = err.Error()
		}
	}
	if err := flush(); err != nil {
		return reply, err
	}
	return reply, r.sendList(failed)
}

func isGits(path string) bool {
	return strings.HasPrefix(path, ".git/") || strings.Contains(path, "/.git/")
}

func (r *receiver) answer() error {
	paths, err := readList(r.in, mostListed)
	if err != nil {
		return err
	}
	gitPaths, err := readList(r.in, mostListed)
	if err != nil {
		return err
	}
	if err := errors.Join(r.describe(paths, r.tree.look), r.describe(gitPaths, r.tree.stat)); err != nil {
		return err
	}
	return r.out.Flush()
}

func (r *receiver) describe(files []file, look func(string) (stat, error)) error {
	empty := "/" // a folder that is not there, as none is before the first copy
	for i, f := range files {
		if strings.HasPrefix(f.path, empty) {
			continue
		}
		if _, _, err := r.tree.parent(f.path, false); err != nil {
			if o, ok := errors.AsType[obstacle](err); ok {
				empty = o.path + "/"
				continue
			}
		}
		seen, err := look(f.path)
		if err != nil {
			return err
		}
		if !seen.IsZero() {
			files[i], r.seen[f.path] = seen.file, seen
		}
	}
	writeList(r.out, files)
	return nil
}

func (r *receiver) stageAll() error {
	for now := time.Now(); ; {
		f, err := readRecord(r.in)
		var mtime [8]byte
		if err == nil {
			_, err = io.ReadFull(r.in, mtime[:])
		}
		if err != nil || f.path == "" {
			return err
		}
		good := true
		if f.stamp = 0; !f.IsZero() {
			err = r.staging.create(f, func(w io.Writer) (err error) {
				good, err = r.receiveContent(w, f.size)
				return err
			}, func(fd int) (err error) {
				f.stamp, err = backdate(fd, int64(binary.LittleEndian.Uint64(mtime[:])), now)
				return err
			})
		}
		if !good && err == nil {
			err = r.staging.top().Remove(f.path)
		} else {
			r.arrived = append(r.arrived, f)
		}
		if err != nil {
			return err
		}
	}
}

// backdate gives a file the host's time, if there is one, and returns its stamp.
func backdate(fd int, mtime int64, now time.Time) (uint64, error) {
	if mtime == 0 {
		return 0, nil
	}
	var st unix.Stat_t
	times := unix.NsecToTimespec(mtime)
	err := errors.Join(unix.UtimesNanoAt(fd, "", []unix.Timespec{times, times}, unix.AT_EMPTY_PATH), unix.Fstat(fd, &st))
	return statOf("", &st, now).stamp, err
}

// commit returns the files whose place has changed since the host was told of it.
func (r *receiver) commit() (failed []file, err error) {
	slices.SortFunc(r.arrived, byPath)
	// Deletions come first, since they may make way for a folder or a file.
	for _, deletions := range []bool{true, false} {
		moved := "/"
		for _, f := range r.arrived {
			if f.IsZero() != deletions || strings.HasPrefix(f.path, moved) {
				continue
			}
			seen := r.seen[f.path]
			if seen.path = f.path; deletions {
				err = r.tree.remove(seen)
			} else {
				// A new folder moves as a whole.
				_, _, missing := r.tree.parent(f.path, false)
				if o, _ := errors.AsType[obstacle](missing); o.missing && seen.IsZero() {
					seen.path = o.path
				}
				if err = r.tree.replace(seen, r.staging.tree, seen.path); err == nil {
					moved = seen.path + "/"
				}
			}
			_, blocked := errors.AsType[obstacle](err)
			mounted := errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EROFS)
			if err != nil && !blocked && !mounted && !errors.Is(err, errChanged) {
				return nil, err
			}
			if err != nil && !isGits(f.path) {
				failed = append(failed, f)
			}
		}
	}
	return failed, nil
}
