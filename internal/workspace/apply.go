package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/merge"
)

// Applied is the outcome of Apply. Scripts depend on its JSON.
type Applied struct {
	Files    []Outcome `json:"files"`
	Branches []Branch  `json:"branches"`
	Refused  []string  `json:"refused"`
	// Stashed says that the guest has a stash, which stays there.
	Stashed bool `json:"stashed"`
	// Backup is the folder with the files that were replaced or deleted, and that git does not have.
	Backup string `json:"backup,omitempty"`
}

// Outcome is what became of one change.
type Outcome struct {
	Path   string `json:"path"`
	Result Kind   `json:"result"`
	// Copy is where the guest's version is after a Conflict, unless it deleted the file.
	Copy string `json:"copy,omitempty"`
}

// The results that a change can have besides its own kind.
const (
	Merged Kind = "merged"
	// Conflict leaves the host's version in place.
	Conflict Kind = "conflict"
	// Busy is a file that was being written to, and is still to be applied.
	Busy Kind = "busy"
)

// Apply brings home the guest's changes at or below the paths. Without any it
// takes them all, and makes branches of the guest's commits. What it has done
// is returned even with an error.
func (w *Workspace) Apply(ctx context.Context, paths []string) (Applied, error) {
	done := Applied{Files: []Outcome{}, Branches: []Branch{}, Refused: []string{}}
	err := w.review(ctx, paths, toRecord, func(r *review) error {
		a := applier{review: r, settled: r.agreed}
		err := a.run(ctx)
		done.Files, done.Backup = append(done.Files, a.outcomes...), a.backup
		done.Refused, done.Stashed = append(done.Refused, r.Refused...), r.Stashed
		if left := len(r.Tips) - maxBranches; left > 0 {
			tooMany := fmt.Errorf("one apply brings at most %d branches, which leaves %d in %s", maxBranches, left, r.Name)
			r.Tips, err = r.Tips[:maxBranches], errors.Join(err, hint.With(tooMany, "apply again"))
		}
		for _, tip := range r.Tips {
			branch, failure := r.makeBranch(ctx, tip)
			if err = errors.Join(err, failure); failure == nil {
				done.Branches, r.baseline.Taken = append(done.Branches, branch), append(r.baseline.Taken, tip.Commit)
			}
		}
		if len(a.settled)+len(done.Branches) == 0 {
			return err
		}
		return errors.Join(err, a.record())
	})
	return done, err
}

type applier struct {
	*review
	staging  *staging
	outcomes []Outcome
	// settled are the guest's versions of which the host now has all.
	settled []file
	// backup is made for the first file that needs it.
	backup string
}

// run touches nothing of the project until all has arrived.
func (a *applier) run(ctx context.Context) (err error) {
	if len(a.Changes) == 0 {
		return nil
	}
	if a.staging, err = stage(ctx, a.host); err != nil {
		return err
	}
	defer a.staging.close()
	arrived, err := a.receive(ctx)
	if err != nil {
		return err
	}
	// Deletions come first, since they may make way for a folder or a file.
	for _, deletions := range []bool{true, false} {
		for _, c := range a.Changes {
			if (c.Kind == Deleted) != deletions {
				continue
			}
			outcome := Outcome{Path: c.Path, Result: Busy}
			if c.guest = find(arrived, c.Path); deletions || !c.guest.IsZero() {
				if outcome, err = a.apply(c); errors.Is(err, errRefused) {
					a.Refused = append(a.Refused, c.Path)
					continue
				} else if err != nil {
					return err
				}
			}
			if a.outcomes = append(a.outcomes, outcome); outcome.Result != Busy {
				a.settled = append(a.settled, c.guest)
			}
		}
	}
	return nil
}

func (a *applier) receive(ctx context.Context) (arrived []file, err error) {
	var wanted []file
	for _, c := range a.Changes {
		if c.Kind != Deleted {
			wanted = append(wanted, c.guest)
		}
	}
	err = a.fetch(ctx, wanted, func(f file, content func(io.Writer) error) error {
		if f.IsZero() {
			return nil
		}
		sum := git.BlobHash(f.size)
		err := a.staging.create(f, func(w io.Writer) error { return content(io.MultiWriter(w, sum)) }, unix.Fsync)
		if errors.Is(err, errUnsettled) {
			return nil
		}
		f.ID = git.ID(sum.Sum(nil))
		arrived = append(arrived, f)
		return err
	})
	return arrived, err
}

var errRefused = errors.New("a sandbox may not change that")

func (a *applier) apply(c Change) (Outcome, error) {
	outcome := Outcome{Path: c.Path, Result: c.Kind}
	if c.isTrap(a.host) { // what arrived need not be what the survey found
		return outcome, errRefused
	}
	var theirs []byte
	if !c.guest.IsZero() && c.guest.size <= maxText {
		var err error
		if theirs, err = a.staging.read(c.guest); err != nil {
			return outcome, err
		}
		a.originals.keep(c.guest.ID, theirs)
	}
	host, err := a.host.look(c.Path)
	switch {
	case err != nil, host.Entry == c.guest.Entry:
	case losesToPointer(a.host, host, theirs):
		err = errRefused
	case host.Entry != c.base.Entry:
		outcome.Result, err = Merged, a.merge(c, host, theirs)
	case c.guest.IsZero():
		if err = a.backUp(host); err == nil {
			err = a.host.remove(host)
		}
	default:
		err = a.install(host, c.guest)
	}
	if _, blocked := errors.AsType[obstacle](err); blocked || errors.Is(err, errChanged) || errors.Is(err, errConflict) {
		if outcome.Result, err = Conflict, nil; !c.guest.IsZero() {
			outcome.Copy, err = a.setAside(c.guest)
		}
	}
	return outcome, err
}

// install puts the staged f in the place of what the host has, with its permissions.
func (a *applier) install(host stat, f file) error {
	if host.ID != f.ID {
		if err := a.backUp(host); err != nil {
			return err
		}
	}
	if host.IsFile() && f.IsFile() {
		if err := a.staging.top().Chmod(f.path, withMode(host.perm, f.Mode)); err != nil {
			return err
		}
	}
	return a.host.replace(host, a.staging.tree, f.path)
}

func withMode(perm fs.FileMode, mode filemode.FileMode) fs.FileMode {
	switch wanted := mode == filemode.Executable; {
	case wanted == (perm&0o100 != 0):
		return perm
	case wanted:
		return perm | perm&0o444>>2
	default:
		return perm &^ 0o111
	}
}

var errConflict = errors.New("both sides changed it")

// merge joins the changes of both sides, whose modes and contents count apart.
func (a *applier) merge(c Change, host stat, theirs []byte) error {
	if !host.IsFile() || !c.guest.IsFile() || !c.base.IsFile() {
		return errConflict
	}
	merged := c.guest
	if c.guest.Mode == c.base.Mode {
		merged.Mode = host.Mode
	}
	switch {
	case host.ID == c.base.ID, host.ID == c.guest.ID:
		return a.install(host, merged)
	case c.guest.ID == c.base.ID:
		return a.host.top().Chmod(c.Path, withMode(host.perm, merged.Mode))
	}
	base, ok := a.originals.text(c.base)
	if !ok || host.size > maxText || c.guest.size > maxText {
		return errConflict
	}
	ours, err := a.host.read(host.file)
	if isFleeting(err) {
		return errChanged
	} else if err != nil {
		return err
	}
	text, clean := merge.Text(base, ours, theirs, merge.Other)
	if !clean {
		return errConflict
	}
	// The guest's version stays staged, in case an editor gets in first. No file of its has this name.
	merged.path = stagingName
	_ = a.staging.top().Remove(merged.path)
	if err := a.staging.create(merged, func(w io.Writer) error { _, err := w.Write(text); return err }, unix.Fsync); err != nil {
		return err
	}
	return a.install(host, merged)
}

// setAside keeps the staged f beside the host's version, or beside the file that
// is where f needs a folder.
func (a *applier) setAside(f file) (string, error) {
	taken, rest, mark := f.path, "", f.ID
	if _, _, err := a.host.parent(f.path, false); err != nil {
		if o, ok := errors.AsType[obstacle](err); ok && !o.missing {
			taken, rest, mark = o.path, f.path[len(o.path):], git.BlobID([]byte(o.path))
		}
	}
	for ; ; mark = git.BlobID(mark[:]) {
		there, err := a.host.look(git.ConflictPath(taken, mark) + rest)
		if err != nil || there.Entry == f.Entry {
			return there.path, err
		}
		if there.IsZero() {
			err := a.host.replace(there, a.staging.tree, f.path)
			if _, blocked := errors.AsType[obstacle](err); !blocked && !errors.Is(err, errChanged) {
				return there.path, err
			}
		}
	}
}

// record moves the baseline to the guest's versions, once the host's disk has
// them. Where the host's file differs from that, the next sync sends it.
func (a *applier) record() error {
	flushed := map[string]bool{}
	for _, o := range a.outcomes {
		for dir := path.Dir(o.Path); !flushed[dir]; dir = path.Dir(dir) {
			flushed[dir] = true
			if _, _, err := a.host.parent(dir+"/.", false); err != nil {
				continue // it has gone with its last file, or is a conflict
			}
			if err := a.host.open[len(a.host.open)-1].file.Sync(); err != nil {
				return err
			}
		}
	}
	b := a.baseline
	for i := range a.settled {
		a.settled[i].stamp = 0
	}
	b.files, b.applied = amend(b.files, a.settled), amend(b.applied, a.settled)
	slices.SortFunc(a.settled, byPath)
	isSettled := func(path string) bool {
		_, ok := slices.BinarySearchFunc(a.settled, file{path: path}, byPath)
		return ok
	}
	b.sending = slices.DeleteFunc(b.sending, func(f file) bool { return isSettled(f.path) })
	if err := a.save(b); err != nil {
		return err
	}
	if report, err := a.LastReport(); err == nil && slices.ContainsFunc(report.Held, isSettled) {
		report.Held = slices.DeleteFunc(report.Held, isSettled)
		return durable.WriteJSON(a.stateFile(reportName), storedReport{reportVersion, report})
	}
	return nil
}
