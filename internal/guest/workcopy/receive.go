package workcopy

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

	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// receiver is the guest's side of a push.
type receiver struct {
	*protocol.Conn
	server
	repos   []wire.RepoQuery
	tree    *filetree.Tree
	staging *filetree.Staging
	// seen has the existing files as they were reported to the host.
	seen    map[string]filetree.Stat
	arrived []filetree.File
}

func (g server) receive(s *wire.Stream, req wire.PushRequest) (reply wire.Pushed, err error) {
	r := receiver{Conn: protocol.NewConn(s), server: g, repos: req.Repos, seen: map[string]filetree.Stat{}}
	if r.tree, err = filetree.Open(g.dir); err != nil {
		return reply, err
	}
	defer r.tree.Close()
	if r.staging, err = filetree.OpenStaging(context.Background(), r.tree); err != nil {
		return reply, err
	}
	defer r.staging.Close()
	// The host must not record a file that a crash could revert, and a crash must not leave
	// half a file in place. Either would look like the guest's own change.
	flush := func() error {
		if req.Volatile {
			return nil
		}
		return g.flush()
	}
	updates := make([]protocol.RepoUpdate, len(req.Repos))
	receiveUpdates := func() error {
		if len(updates) == 0 {
			return nil
		}
		return protocol.ReceiveJSON(r.Conn, &updates)
	}
	for _, step := range []func() error{r.reportState, r.stageAll, receiveUpdates, flush} {
		if err := step(); err != nil {
			return reply, err
		}
	}
	failed, err := r.commit()
	if err != nil {
		return reply, err
	}
	r.arrived = slices.DeleteFunc(r.arrived, func(f filetree.File) bool { return protocol.InGitDir(f.Path) })
	if req.KeepInodes {
		r.keepInodes(failed)
	}
	g.saveHashes(r.arrived, os.O_APPEND)
	reply.Problems = make([]string, len(updates))
	for i, q := range req.Repos {
		r.forgetCheckouts(q.Repo, failed)
		if err := g.updateRepo(q, updates[i]); err != nil {
			reply.Problems[i] = fmt.Sprintf("%.300s", err)
		}
	}
	if err := flush(); err != nil {
		return reply, err
	}
	return reply, r.SendList(failed)
}

// forgetCheckouts deletes the watchFilter's records for the paths that this push has replaced.
func (r *receiver) forgetCheckouts(repo wire.String, failed []filetree.File) {
	c, _ := r.clone(repo)
	if kept, _ := os.ReadDir(c.file(path.Dir(protocol.CheckoutRecord("")))); len(kept) == 0 {
		return
	}
	for _, f := range r.arrived {
		if name, ok := strings.CutPrefix(f.Path, string(repo)); ok && !containsPath(failed, f.Path) {
			_ = os.Remove(c.file(protocol.CheckoutRecord(name)))
		}
	}
}

func (r *receiver) reportState() error {
	paths, err := filetree.ReadList(r.In, filetree.MaxListed)
	if err != nil {
		return err
	}
	if err := r.reportFiles(paths); err != nil {
		return err
	}
	answers := make([]protocol.RepoStatus, len(r.repos))
	for i, q := range r.repos {
		if answers[i].HeadState, _ = r.repoPosition(q); q.History {
			answers[i].Inventory = r.inventory(q.Repo)
		}
	}
	if len(answers) > 0 {
		if err := protocol.SendJSON(r.Conn, answers); err != nil {
			return err
		}
	}
	return r.Out.Flush()
}

func (r *receiver) reportFiles(files []filetree.File) error {
	empty := "/" // the last folder found missing; before the first copy, all are
	for i, f := range files {
		if strings.HasPrefix(f.Path, empty) {
			continue
		}
		if _, _, err := r.tree.Parent(f.Path, false); err != nil {
			if o, ok := errors.AsType[safefs.NotDirError](err); ok {
				empty = o.Path + "/"
				continue
			}
		}
		seen, err := r.tree.StatAndHash(f.Path)
		if err != nil {
			return err
		}
		if !seen.IsZero() {
			files[i], r.seen[f.Path] = seen.File, seen
		}
	}
	filetree.WriteList(r.Out, files)
	return nil
}

func (r *receiver) stageAll() error {
	for now := time.Now(); ; {
		header, err := r.ReceiveHeader()
		if err != nil || header.Path == "" {
			return err
		}
		f, good := header.File, true
		if protocol.InGitDir(f.Path) { // the host has not asked about it
			if r.seen[f.Path], err = r.tree.Stat(f.Path); err != nil {
				return err
			}
		}
		if f.Stamp = 0; !f.IsZero() {
			err = r.staging.Create(f, func(w io.Writer) (err error) {
				good, err = r.ReceiveContent(w, f.Size)
				return err
			}, func(fd int) (err error) {
				f.Stamp, err = backdate(fd, header.Mtime, now)
				return err
			})
		}
		if !good && err == nil {
			err = r.staging.Root().Remove(f.Path)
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
	return filetree.NewStat("", &st, now).Stamp, err
}

// commit renames the staged files into place. It returns those that it could not, for example
// because the destination changed after it was reported to the host.
func (r *receiver) commit() (failed []filetree.File, err error) {
	slices.SortFunc(r.arrived, filetree.ByPath)
	// Deletions come first, because they may free a path for a folder or a file.
	for _, deletions := range []bool{true, false} {
		moved := "/"
		for _, f := range r.arrived {
			if f.IsZero() != deletions || strings.HasPrefix(f.Path, moved) {
				continue
			}
			seen := r.seen[f.Path]
			if seen.Path = f.Path; deletions {
				err = r.tree.Remove(seen, r.staging.Tree)
			} else {
				// A new folder moves as a whole.
				_, _, missing := r.tree.Parent(f.Path, false)
				if o, _ := errors.AsType[safefs.NotDirError](missing); o.Missing && seen.IsZero() {
					seen.Path = o.Path
				}
				if err = r.tree.Replace(seen, r.staging.Tree, seen.Path); err == nil {
					moved = seen.Path + "/"
				}
			}
			_, blocked := errors.AsType[safefs.NotDirError](err)
			mounted := errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EROFS)
			if err != nil && !blocked && !mounted && !errors.Is(err, filetree.ErrChanged) && !errors.Is(err, filetree.ErrBusy) {
				return nil, err
			}
			if err != nil && !protocol.InGitDir(f.Path) {
				if f.Stamp = 0; errors.Is(err, filetree.ErrBusy) {
					f.Stamp = protocol.FlagBusy
				}
				failed = append(failed, f)
			}
		}
	}
	return failed, nil
}
