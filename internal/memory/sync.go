package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/memory/store"
)

// ErrNoRemote reports a vault that has nowhere to push to or pull from.
var ErrNoRemote = errors.New("this memory has no remote")

// SyncOptions adjust a push or a pull. The zero value suits most.
type SyncOptions struct {
	URL    string        // instead of the vault's remote
	Format remote.Format // for a push that starts a remote
	Repair bool          // push the whole history, trusting none of the remote's bundles
}

// Synced is the result of a push or a pull.
type Synced struct {
	Remote string        `json:"remote"`
	Format remote.Format `json:"format"`
	Merged
	Skipped []string `json:"skipped"` // as in Committed
	Cloned  bool     `json:"cloned"`
	Empty   bool     `json:"empty"` // the remote held nothing
	Sent    int64    `json:"sent"`  // bytes of history
	// Replaced says that the remote had lost history that this vault saw there.
	Replaced bool `json:"replaced"`
}

// Push commits pending edits, merges what the remote has that the vault lacks,
// and returns nil only once the remote was seen to hold the result. Offline it
// fails with [store.ErrUnreachable], and the commit waits for the next push.
func (v *Vault) Push(ctx context.Context, options SyncOptions) (Synced, error) {
	return v.sync(ctx, options, (*syncer).push)
}

// Pull commits pending edits and merges what the remote has.
func (v *Vault) Pull(ctx context.Context, options SyncOptions) (Synced, error) {
	return v.sync(ctx, options, (*syncer).pull)
}

func (v *Vault) location(url string, s state) (string, error) {
	if url = cmp.Or(url, v.Remote, s.Remote); url == "" {
		return "", hint.With(ErrNoRemote, "give one, which is then remembered: s3://bucket/prefix or a directory")
	}
	return normalize(v.Dir, url)
}

func normalize(dir, url string) (string, error) {
	location, err := store.Normalize(url)
	if err == nil && !store.IsURL(location) && within(dir, realPath(location)) {
		err = hint.With(fmt.Errorf("the remote %s is inside the vault", location), "choose a directory outside it")
	}
	return location, err
}

// syncer is one push or pull, over all of its attempts.
type syncer struct {
	*Vault
	options SyncOptions
	remote  *remote.Remote
	seen    remoteState
	batch   *git.Batch // what has been fetched
	result  Synced
}

func (v *Vault) sync(ctx context.Context, options SyncOptions, attempt func(*syncer, context.Context, remote.Snapshot) error) (Synced, error) {
	// Not the lock on the notes, which nobody should wait for while the network is slow.
	lock, err := flock.Wait(ctx, ownFile(v.Dir, "sync.lock"), flock.Exclusive, nil)
	if err != nil {
		return Synced{}, err
	}
	defer lock.Close()
	s := &syncer{Vault: v, options: options, batch: v.Repo.NewBatch()}
	defer s.batch.Discard()
	snapshot, err := s.begin(ctx)

	// Every lost race means that another push won, so only a store that misbehaves uses this up.
	deadline := time.Now().Add(5 * time.Minute)
	for pause := 10 * time.Millisecond; err == nil; pause = min(2*pause, 250*time.Millisecond) {
		s.result.Format, s.result.Empty = snapshot.Format(), len(snapshot.Heads()) == 0
		if err = attempt(s, ctx, snapshot); err == nil {
			return s.result, s.remember(ctx)
		}
		if errors.Is(err, remote.ErrMoved) && time.Now().Before(deadline) {
			time.Sleep(rand.N(pause))
			snapshot, err = s.remote.Look(ctx)
		}
	}
	return s.result, err
}

// begin commits pending edits while it takes a first look at the remote. They
// are committed even if that fails.
func (s *syncer) begin(ctx context.Context) (remote.Snapshot, error) {
	known, err := readState(s.Dir)
	if err != nil {
		return nil, err
	}
	location, err := s.location(s.options.URL, known)
	if err != nil {
		return nil, err
	}
	s.seen = known.Seen[location]
	s.remote = &remote.Remote{Location: location, Format: s.options.Format, Pusher: pusher(s.Dir)}
	var snapshot remote.Snapshot
	var looking errgroup.Group
	looking.Go(func() (err error) {
		if err := s.checkPresent(location); err != nil {
			return err
		}
		if s.remote.Store, err = store.Open(ctx, location, s.S3); err == nil {
			snapshot, err = s.remote.Look(ctx)
		}
		return err
	})
	committed, err := s.Commit(ctx, "")
	s.result = Synced{Remote: location, Skipped: committed.Skipped, Merged: Merged{Head: committed.Head, Changes: []Change{}, Conflicts: []Conflict{}}}
	err = cmp.Or(err, looking.Wait())
	return snapshot, err
}

// checkPresent keeps a push from making anew a directory whose drive is only not mounted.
func (s *syncer) checkPresent(location string) error {
	if store.IsURL(location) || s.seen.Head == "" {
		return nil
	}
	if _, err := os.Stat(location); errors.Is(err, os.ErrNotExist) {
		return hint.With(fmt.Errorf("%w %s: it is gone", store.ErrUnreachable, location), "mount it, or make the directory to start it anew")
	}
	return nil
}

func (s *syncer) pull(ctx context.Context, snapshot remote.Snapshot) error {
	if err := snapshot.Fetch(ctx, s.batch); err != nil {
		return err
	}
	heads, last := snapshot.Heads(), s.held(s.seen.head())
	lost := !last.IsZero()
	s.seen.Head = ""
	for _, head := range heads {
		kept, err := s.batch.Contains(head, last)
		if err != nil {
			return err
		}
		merged, err := s.Merge(ctx, s.batch, head, "Merge the remote")
		if err != nil {
			return err
		}
		lost, s.seen.Head = lost && !kept, head.String()
		s.result.add(merged)
	}
	s.result.Replaced = s.result.Replaced || lost
	return nil
}

func (s *syncer) push(ctx context.Context, snapshot remote.Snapshot) error {
	if server := s.remote.Store.Server(); s.seen.Probed != server {
		if err := store.Probe(ctx, s.remote.Store); err != nil {
			return err
		}
		s.seen.Probed = server
	}
	if err := s.pull(ctx, snapshot); err != nil {
		return err
	}
	tip, _ := git.ParseID(s.result.Head) // what the merges left, wherever git has moved since
	if tip.IsZero() {
		return hint.With(fmt.Errorf("%s holds nothing to push", s.Dir), "write a note first")
	}
	sent, err := snapshot.Push(ctx, s.Repo, tip, s.options.Repair)
	if err == nil {
		s.result.Sent, s.seen.Head = sent, tip.String()
	}
	return err
}

// remember records the remote, if it is the first that worked, and what it holds.
func (s *syncer) remember(ctx context.Context) error {
	s.seen.When = time.Now().UTC().Truncate(time.Second)
	return updateState(ctx, s.Dir, func(known *state) {
		if s.seen.Head != "" {
			known.Remote = cmp.Or(known.Remote, s.remote.Location)
		}
		known.Seen[s.remote.Location] = s.seen
	})
}

// pusher names the vault in dir on this running machine, without giving away either.
func pusher(dir string) string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var st syscall.Stat_t // containers can share all the rest
	_ = syscall.Stat(ownFile(dir, "sync.lock"), &st)
	return fmt.Sprintf("sandbox %x\n", sha256.Sum256(fmt.Appendln(boot, host, dir, st.Dev, st.Ino)))
}
