package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
)

// Txn is the exclusive right, among sandbox's processes and git's, to change the branch, the
// index and the work tree. Editors take no locks, so their changes are checked for and never
// overwritten.
type Txn struct {
	Head ID

	repo    *Repo
	branch  string
	index   index
	started uint64 // by the filesystem's clock
	lock    *os.File
	pause   *os.File // HEAD, if it is leased
	held    []string // git's lock files
}

// Update runs change in a transaction, after completing any checkout that was interrupted.
func (r *Repo) Update(ctx context.Context, change func(*Txn) error) error {
	return r.update(ctx, false, change)
}

// UpdateUnasked is Update for a short background change. It runs between the user's git
// commands, so that none of them fails on a lock. change must not open HEAD.
func (r *Repo) UpdateUnasked(ctx context.Context, change func(*Txn) error) error {
	return r.update(ctx, true, change)
}

func (r *Repo) update(ctx context.Context, pausesGit bool, change func(*Txn) error) error {
	t := &Txn{repo: r}
	var err error
	if t.lock, err = flock.Wait(ctx, filepath.Join(r.Dir, OwnDir, "lock"), flock.Exclusive, nil); err != nil {
		return err
	}
	defer t.lock.Close()
	if pausesGit {
		t.pause = r.pauseGit(ctx)
	}
	if err = t.begin(ctx); err == nil {
		err = change(t)
	}
	for _, path := range slices.Backward(t.held) {
		err = errors.Join(err, os.Remove(path))
	}
	if t.pause != nil {
		t.pause.Close()
	}
	if err == nil {
		_ = r.repack(ctx) // the change has succeeded, and the next one retries the repack
	}
	return err
}

func (t *Txn) begin(ctx context.Context) (err error) {
	if err := t.repo.sweepTemp(); err != nil {
		return err
	}
	if err := t.lockAsGit(ctx, "index"); err != nil {
		return err
	}
	if t.repo.workTree.IsMerging() {
		return hint.With(fmt.Errorf("git is in the middle of a merge or rebase in %s", t.repo.Dir), "finish or abort it; `git status` there says how")
	}
	if t.pause != nil {
		t.branch, err = t.repo.branchIn(t.pause)
	} else {
		t.branch, err = t.repo.branch()
	}
	if err != nil {
		return err
	}
	if err := t.lockAsGit(ctx, t.branch); err != nil {
		return err
	}
	if t.Head, err = t.repo.resolve(t.branch); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Stat(t.held[0], &st); err != nil {
		return err
	}
	t.started, t.index = statOf(&st).mtime, readIndex(t.repo.gitPath("index"))
	if err := t.repo.store.rescan(); err != nil {
		return err
	}
	return t.resumeCheckout()
}

// lockAsGit takes git's lock on a file.
func (t *Txn) lockAsGit(ctx context.Context, name string) error {
	path := t.repo.gitPath(name + ".lock")
	err := createLock(ctx, path, 10*time.Second)
	if err == nil {
		t.held = append(t.held, path)
	}
	return err
}

// Commit commits every pending edit, if there are any, with the message that describe returns.
// describe can read the new files, and its error stops the commit. A file that has a filter
// also stops it. Commit returns what was pending.
func (t *Txn) Commit(ctx context.Context, describe func(Objects, []Change) (string, error)) (Status, error) {
	batch := t.repo.NewBatch()
	defer batch.Discard()
	s := scanner{repo: t.repo, cached: t.index, store: batch.PutBlob}
	status, err := s.scan(ctx, t.Head)
	if err != nil {
		return Status{}, err
	}
	head := t.Head
	if len(status.Changes) > 0 {
		if err := t.repo.Filters().CheckCommit(status.Changes); err != nil {
			return Status{}, err
		}
		edits := make(map[string]Entry, len(status.Changes))
		for _, c := range status.Changes {
			edits[c.Path] = c.New
		}
		message, err := describe(batch.Objects, status.Changes)
		if err != nil {
			return Status{}, err
		}
		if head, err = batch.CommitEdits(t.Head, edits, message); err != nil {
			return Status{}, err
		}
		if err := batch.Keep(); err != nil {
			return Status{}, err
		}
	}
	for i, e := range status.index {
		if e.stat.mtime >= t.started {
			status.index[i].stat = fileStat{} // it can change again without its time changing
		}
	}
	return status, t.advance(head, status.index)
}

// Reset moves the branch and the index to a commit, and leaves the work tree alone.
func (t *Txn) Reset(commit ID) error {
	changes, err := t.repo.DiffCommits(t.Head, commit)
	if err != nil {
		return err
	}
	entries := make(index, len(changes))
	for i, c := range changes {
		entries[i] = indexEntry{path: c.Path, Entry: c.New}
	}
	return t.advance(commit, t.index.with(entries))
}

// Entry returns what Head holds at path. It is valid after Commit.
func (t *Txn) Entry(path string) Entry {
	if rest := t.index.from(path); len(rest) > 0 && rest[0].path == path {
		return rest[0].Entry
	}
	return Entry{}
}

// CommitEdits adds a commit by the user that applies edits to parent.
func (b *Batch) CommitEdits(parent ID, edits map[string]Entry, message string) (ID, error) {
	before, err := b.Commit(parent)
	if err != nil {
		return ID{}, err
	}
	tree, err := b.EditTree(before.Tree, edits)
	if err != nil {
		return ID{}, err
	}
	return b.PutCommit(tree, message, parent)
}

// advance writes the index, then the branch. After a kill in between, git shows staged
// changes. In the other order, git's next commit would revert them.
func (t *Txn) advance(head ID, x index) error {
	if !slices.Equal(x, t.index) {
		if err := t.replace("index", x.writeTo, false); err != nil {
			return err
		}
		t.index = x
	}
	if head != t.Head {
		write := func(w io.Writer) error {
			_, err := fmt.Fprintln(w, head)
			return err
		}
		if err := t.replace(t.branch, write, true); err != nil {
			return err
		}
		t.Head = head
	}
	return nil
}

// replace writes a file in .git through a temporary file in OwnDir, because git would mistake
// a temporary file beside a ref for another ref.
func (t *Txn) replace(name string, write func(io.Writer) error, sync bool) error {
	f, err := t.repo.tempFile()
	if err != nil {
		return err
	}
	defer removeTemp(f)
	if err := write(f); err != nil {
		return err
	}
	if !sync {
		return os.Rename(f.Name(), t.repo.gitPath(name))
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return durable.Rename(f.Name(), t.repo.gitPath(name))
}
