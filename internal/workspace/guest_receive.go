package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// receiver is the guest's side of a push.
type receiver struct {
	*line
	guest
	repos   []wire.RepoQuery
	tree    *tree
	staging *staging
	// seen is what the host was told, for the paths where that is something.
	seen    map[string]stat
	arrived []file
}

func (g guest) receive(s *wire.Stream, req wire.PushRequest) (reply wire.Pushed, err error) {
	r := receiver{line: newLine(s), guest: g, repos: req.Repos, seen: map[string]stat{}}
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
	orders := make([]order, len(req.Repos))
	takeOrders := func() error {
		if len(orders) == 0 {
			return nil
		}
		return receiveJSON(r.line, &orders)
	}
	for _, step := range []func() error{r.answer, r.stageAll, takeOrders, flush} {
		if err := step(); err != nil {
			return reply, err
		}
	}
	failed, err := r.commit()
	if err != nil {
		return reply, err
	}
	r.arrived = slices.DeleteFunc(r.arrived, func(f file) bool { return isGits(f.path) })
	g.remember(r.arrived, os.O_APPEND)
	reply.Problems = make([]string, len(orders))
	for i, q := range req.Repos {
		r.forgetCheckouts(q.Repo, failed)
		if err := g.obey(q, orders[i]); err != nil {
			reply.Problems[i] = fmt.Sprintf("%.300s", err)
		}
	}
	if err := flush(); err != nil {
		return reply, err
	}
	return reply, r.sendList(failed)
}

// forgetCheckouts drops what git wrote to the paths that have now been replaced.
func (r *receiver) forgetCheckouts(repo wire.String, failed []file) {
	c, _ := r.clone(repo)
	if kept, _ := os.ReadDir(c.file(path.Dir(checkoutOf("")))); len(kept) == 0 {
		return
	}
	for _, f := range r.arrived {
		if name, ok := strings.CutPrefix(f.path, string(repo)); ok && !slices.ContainsFunc(failed, func(other file) bool { return other.path == f.path }) {
			_ = os.Remove(c.file(checkoutOf(name)))
		}
	}
}

func isGits(path string) bool {
	return strings.HasPrefix(path, ".git/") || strings.Contains(path, "/.git/")
}

func (r *receiver) answer() error {
	paths, err := readList(r.in, mostListed)
	if err != nil {
		return err
	}
	if err := r.describe(paths); err != nil {
		return err
	}
	answers := make([]repoAnswer, len(r.repos))
	for i, q := range r.repos {
		if answers[i].Standing, _ = r.standing(q); q.History {
			answers[i].Stock = r.stock(q.Repo)
		}
	}
	if len(answers) > 0 {
		if err := sendJSON(r.line, answers); err != nil {
			return err
		}
	}
	return r.out.Flush()
}

func (r *receiver) describe(files []file) error {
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
		seen, err := r.tree.look(f.path)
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
		header, err := r.receiveHeader()
		if err != nil || header.path == "" {
			return err
		}
		f, good := header.file, true
		if isGits(f.path) { // the host has not asked about it
			if r.seen[f.path], err = r.tree.stat(f.path); err != nil {
				return err
			}
		}
		if f.stamp = 0; !f.IsZero() {
			err = r.staging.create(f, func(w io.Writer) (err error) {
				good, err = r.receiveContent(w, f.size)
				return err
			}, func(fd int) (err error) {
				f.stamp, err = backdate(fd, header.mtime, now)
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

// flagOpen, in place of a stamp, says that a file stays because a process is writing to it.
const flagOpen = 1

// commit returns the files that it could not put in place, as when that has
// changed since the host was told of it.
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
				err = r.tree.remove(seen, r.staging.tree)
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
			if err != nil && !blocked && !mounted && !errors.Is(err, errChanged) && !errors.Is(err, errOpen) {
				return nil, err
			}
			if err != nil && !isGits(f.path) {
				if f.stamp = 0; errors.Is(err, errOpen) {
					f.stamp = flagOpen
				}
				failed = append(failed, f)
			}
		}
	}
	return failed, nil
}
