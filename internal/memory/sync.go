package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cenkalti/backoff/v5"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/objstore"
	"github.com/sandbox/sandbox/internal/spec"
)

// ErrNoRemote reports a vault that has nowhere to push to or pull from.
var ErrNoRemote = errors.New("this memory has no remote")

// SyncOptions adjust a push or a pull. The zero value suits most.
type SyncOptions struct {
	URL    string        // instead of the vault's remote
	Format remote.Format // for a push that starts a remote
	Repair bool          // push the whole history, trusting none of the remote's bundles
	Protection
	// Passphrase, if set, asks for the passphrase of an SSH key.
	Passphrase func(file string) ([]byte, error)
	// Retrying, if set, is told of each step that is repeated, from any goroutine.
	Retrying func(cause error)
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
	// Replaced says that the remote had lost commits that this vault last saw there.
	Replaced bool `json:"replaced"`
	// Erased lists the changes to files that another clone's forget caused.
	Erased []Change `json:"erased,omitempty"`
	// Encryption is nil for a remote that is not encrypted.
	Encryption *Encryption `json:"encryption,omitempty"`
	// Versioned says that the bucket keeps what was replaced or deleted.
	Versioned bool `json:"versioned,omitempty"`
}

// Push commits pending edits, merges the remote's new commits, and returns nil only
// after confirming that the remote holds the result. Offline it fails with
// [objstore.ErrUnreachable], and the commit waits for the next push.
func (v *Vault) Push(ctx context.Context, options SyncOptions) (result Synced, err error) {
	leftOut, err := v.WithoutOversized(ctx, func() (err error) {
		merged := result.Merged
		result, err = v.sync(ctx, options, true)
		if merged.Head != "" {
			merged.add(result.Merged)
			result.Merged = merged
		}
		return err
	})
	for _, path := range leftOut {
		if !slices.Contains(result.Skipped, path) {
			result.Skipped = append(result.Skipped, path)
		}
	}
	return result, err
}

// Pull commits pending edits and merges what the remote has.
func (v *Vault) Pull(ctx context.Context, options SyncOptions) (Synced, error) {
	return v.sync(ctx, options, false)
}

func (v *Vault) location(url string, s state) (string, error) {
	if url = cmp.Or(url, v.Remote, s.Remote); url == "" {
		return "", hint.With(ErrNoRemote, "give one, which is then remembered: s3://bucket/prefix or a directory")
	}
	return v.normalize(url)
}

func (p Place) normalize(url string) (string, error) {
	location, err := objstore.Normalize(url, p.Env.Abs)
	if err == nil && !objstore.IsURL(location) && spec.Within(realPath(location), p.Dir) {
		err = hint.With(fmt.Errorf("the remote %s is inside the vault", location), "choose a directory outside it")
	}
	return location, err
}

// syncer is one push or pull, over all of its attempts.
type syncer struct {
	*Vault
	options SyncOptions
	remote  *remote.Remote
	known   state
	seen    remoteState
	batch   *git.Batch // what has been fetched
	probing errgroup.Group
	result  Synced
	// holdsForgotten says that the remote's history still has forgotten content.
	holdsForgotten bool
}

func (v *Vault) sync(ctx context.Context, options SyncOptions, pushing bool) (Synced, error) {
	// A separate lock from the repository's, so that a slow network blocks no local edit.
	lock, err := flock.Wait(ctx, ownFile(v.Dir, "sync.lock"), flock.Exclusive, nil)
	if err != nil {
		return Synced{}, err
	}
	defer lock.Close()
	s := &syncer{Vault: v, options: options, remote: &remote.Remote{}, batch: v.Repo.NewBatch()}
	defer s.remote.Close()
	defer func() { _ = s.probing.Wait() }() // so that the probe deletes its scratch object
	defer s.batch.Discard()
	attempt := s.pull
	if pushing {
		attempt = s.push
	}
	snapshot, err := s.begin(ctx, pushing)

	if err != nil {
		return s.result, err
	}

	// Every lost race means that another push won, so only a swamped remote reaches these limits.
	const maxAttempts, timeout = 500, 5 * time.Minute
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, MaxInterval: 160 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1}
	attempts := 0
	_, err = backoff.Retry(ctx, func() (_ any, err error) {
		if attempts++; attempts > 1 {
			if snapshot, err = s.remote.Snapshot(ctx); err != nil {
				return nil, backoff.Permanent(err)
			}
		}
		s.result.Format, s.result.Empty = snapshot.Format(), len(snapshot.Heads()) == 0
		if err = attempt(ctx, snapshot); !errors.Is(err, remote.ErrMoved) {
			err = backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(timeout), remote.Notify(options.Retrying))
	switch {
	case err == nil:
		return s.result, s.remember(ctx)
	case errors.Is(err, remote.ErrStuck): // so that the next push probes the store again
		_ = updateState(ctx, s.Dir, func(known *state) {
			seen := known.Seen[s.remote.Location]
			seen.Checked, seen.Traits = "", objstore.Traits{}
			known.Seen[s.remote.Location] = seen
		})
	case errors.Is(err, remote.ErrMoved):
		err = hint.With(fmt.Errorf("%w, %d times in a row", err, attempts), "repeat the command when it is less busy; nothing is lost")
	}
	return s.result, err
}

// begin commits pending edits while it reads the remote's state, and commits them
// even if that read fails. For a first push it also starts to probe the store, and
// speculatively bundles the history, which is used if there turn out to be no edits.
func (s *syncer) begin(ctx context.Context, pushing bool) (remote.Snapshot, error) {
	known, err := readState(s.Dir)
	if err != nil {
		return nil, err
	}
	location, err := s.location(s.options.URL, known)
	if err != nil {
		return nil, err
	}
	if err := s.Repo.CheckBranch(); err != nil {
		return nil, err
	}
	s.known, s.seen = known, known.Seen[location]
	*s.remote = remote.Remote{Location: location, Format: s.options.Format, Pusher: pusherID(s.Dir), Keys: s.options.keyring(*s.Env, known), Waiting: s.options.Retrying}
	s.remote.AwaitProbe = s.probing.Wait
	s.remote.Keys.Passphrase = s.options.Passphrase
	settings := objstore.Config{Options: s.S3.WithoutOverridden(s.Env.Get), Known: s.seen.Traits, SSE: cmp.Or(s.options.SSE, known.SSE), Retrying: s.options.Retrying}
	head, err := s.Repo.Head()
	if err != nil {
		return nil, err
	}
	preparing, stopPreparing := context.WithCancel(ctx)
	defer stopPreparing()
	var snapshot remote.Snapshot
	var reading errgroup.Group
	reading.Go(func() (err error) {
		if err := s.checkMounted(location); err != nil {
			return err
		}
		if s.remote.Store, err = objstore.Open(ctx, location, settings); err != nil {
			return err
		}
		if snapshot, err = s.remote.Snapshot(ctx); err != nil || !pushing {
			return err
		}
		if len(snapshot.Heads()) == 0 && !head.IsZero() {
			reading.Go(func() error {
				s.remote.Prepare(preparing, s.Repo, head)
				return nil
			})
		}
		if server := s.remote.Store.Traits().Server; objstore.IsURL(location) && s.seen.Checked != server {
			s.seen.Checked = server // saved only if the push succeeds
			s.probing.Go(func() error { return objstore.Probe(ctx, s.remote.Store) })
		}
		return nil
	})
	committed, err := s.Commit(ctx, "")
	if err == nil && pushing {
		err = s.Repo.CheckWhole(committed.work)
	}
	if err != nil || committed.Head != git.HexOrEmpty(head) {
		stopPreparing()
	}
	s.result = Synced{Remote: location, Skipped: committed.Skipped, Merged: Merged{Head: committed.Head, Changes: []Change{}, Conflicts: []Conflict{}}}
	err = cmp.Or(err, reading.Wait())
	return snapshot, err
}

// checkMounted stops a push from recreating a remote directory whose drive is not mounted.
func (s *syncer) checkMounted(location string) error {
	if objstore.IsURL(location) || s.seen.Head == "" {
		return nil
	}
	if _, err := os.Stat(location); errors.Is(err, os.ErrNotExist) {
		return hint.With(fmt.Errorf("%w %s: it is gone", objstore.ErrUnreachable, location), "mount it, or make the directory to start it anew")
	}
	return nil
}

func (s *syncer) pull(ctx context.Context, snapshot remote.Snapshot) error {
	if err := s.checkSealing(snapshot.Sealing()); err != nil {
		return err
	}
	if err := s.merge(ctx, snapshot); err != nil {
		return err
	}
	s.recordSealing(snapshot.Sealing(), snapshot.Sealing())
	return nil
}

// merge brings in the remote's history.
func (s *syncer) merge(ctx context.Context, snapshot remote.Snapshot) error {
	if s.result.Head == "" { // a clone, which is about to write every file
		s.batch.Hold = 256 << 20
	}
	if err := snapshot.Fetch(ctx, s.batch); err != nil {
		return err
	}
	heads, erased, err := s.exchangeRules(ctx, s.batch, snapshot.Heads())
	if err != nil {
		return err
	}
	s.holdsForgotten, s.result.Erased = !slices.Equal(heads, snapshot.Heads()), append(s.result.Erased, changesOf(erased)...)
	if len(heads) == 0 { // no merge will report the vault's new head
		head, err := s.Repo.Head()
		if s.result.Head = git.HexOrEmpty(head); err != nil {
			return err
		}
	}
	last := s.unlessPruned(s.seen.head())
	lost := !last.IsZero()
	s.seen.Head = ""
	for i, head := range heads {
		kept, err := s.batch.Contains(head, last)
		if err != nil {
			return err
		}
		merged, err := s.Merge(ctx, s.batch, head, "Merge the remote")
		if err != nil {
			return err
		}
		// If the remote holds forgotten content, the vault lacks this commit, so a push is due.
		lost, s.seen.Head = lost && !kept, snapshot.Heads()[i].String()
		s.result.add(merged)
	}
	s.result.Replaced = s.result.Replaced || lost
	return nil
}

func (s *syncer) push(ctx context.Context, snapshot remote.Snapshot) error {
	found := snapshot.Sealing()
	if err := s.checkSealing(found); err != nil {
		return err
	}
	if err := s.merge(ctx, snapshot); err != nil {
		return err
	}
	tip, _ := git.ParseID(s.result.Head) // the result of the merges, even if git has moved HEAD since
	if tip.IsZero() {
		return hint.With(fmt.Errorf("%s holds nothing to push", s.Dir), "write a note first")
	}
	sealing, err := s.chooseSealing(ctx, snapshot)
	if err != nil {
		return err
	}
	rules, err := s.restoreRecords(ctx, &tip)
	if err != nil {
		return err
	}
	update := remote.Update{Tip: tip, Whole: s.options.Repair, Erase: s.holdsForgotten, Forgotten: rules.IDs(), Sealing: sealing}
	s.result.Sent, err = snapshot.Push(ctx, s.Repo, update)
	if err := cmp.Or(s.probing.Wait(), err); err != nil {
		return err
	}
	s.seen.Head, s.result.Head = tip.String(), tip.String()
	s.recordSealing(found, sealing)
	return nil
}

// remember saves what the remote holds, and makes it the vault's remote if there is none yet.
func (s *syncer) remember(ctx context.Context) error {
	s.seen.When, s.seen.Traits = time.Now().UTC().Truncate(time.Second), s.remote.Store.Traits()
	s.result.Versioned = s.seen.Traits.Versioned
	return updateState(ctx, s.Dir, func(known *state) {
		if s.seen.Head != "" {
			known.Remote = cmp.Or(known.Remote, s.remote.Location)
		}
		if e := s.result.Encryption; e != nil {
			known.Recipients, known.Identity = e.Recipients, cmp.Or(e.Identity, known.Identity)
		}
		known.Seen[s.remote.Location], known.SSE = s.seen, cmp.Or(s.options.SSE, known.SSE)
	})
}

// pusherID identifies the vault in dir and this boot of the machine, without revealing either.
func pusherID(dir string) string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var st syscall.Stat_t // containers can share all the rest
	_ = syscall.Stat(ownFile(dir, "sync.lock"), &st)
	return fmt.Sprintf("sandbox %x\n", sha256.Sum256(fmt.Appendln(boot, host, dir, st.Dev, st.Ino)))
}
