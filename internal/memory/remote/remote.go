// Package remote keeps one branch of history in a store, in either of two
// formats: this project's manifest of incremental bundles, or the layout of
// awslabs/git-remote-s3. docs/memory-remote.md describes both.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
)

// Format is a way of laying out history in a store.
type Format string

// The formats.
const (
	Native      Format = "sandbox"
	GitRemoteS3 Format = "git-remote-s3"
)

// Remote is a store that holds, or is to hold, a vault's history.
type Remote struct {
	Store    objstore.Store
	Location string // for messages
	// Format is the format for an empty store, and the one that any other store must
	// have. If it is "", an empty store gets Native and any format is accepted.
	Format Format
	// Pusher identifies the local vault, which never pushes twice at once. A lock with
	// that holder was therefore left by a push that died.
	Pusher string
	// Keys decrypts an encrypted remote.
	Keys *seal.Keyring
	// Waiting, if set, is told why a push pauses before it tries again.
	Waiting func(cause error)
	// AwaitProbe, if set, returns once the store's conditional writes are known to work.
	// A push uploads meanwhile, and calls it before its first conditional write.
	AwaitProbe func() error

	prepared    *git.Bundle // of all the history of preparedTip
	preparedTip git.ID
}

// Sealing is how a remote is encrypted. The zero Sealing means unencrypted.
type Sealing struct {
	Recipients seal.Recipients `json:"recipients,omitempty"`
	// Token is a secret that only the recipients can read. Anyone can encrypt to a
	// public key, so the token is what proves that a recipient wrote the manifest.
	Token string `json:"token,omitempty"`
	// Earlier holds the previous tokens. The token changes whenever a recipient is removed.
	Earlier []string `json:"earlier,omitempty"`
}

// Follows reports whether s was written by someone who knew token.
func (s Sealing) Follows(token string) bool {
	return s.Token == token || slices.Contains(s.Earlier, token)
}

// IsSet reports whether there is any encryption.
func (s Sealing) IsSet() bool { return len(s.Recipients) > 0 }

// Update is what a push is to leave on a remote.
type Update struct {
	// Tip contains the remote's Heads, unless Erase is set.
	Tip git.ID
	// Whole sends the entire history, without relying on any existing bundle.
	Whole bool
	// Erase is Whole, and deletes every existing bundle. A change of Forgotten or
	// Sealing implies it.
	Erase bool
	// Forgotten holds the sorted IDs of the forget rules that have been applied to Tip.
	Forgotten []string
	// Sealing is for the Native format only.
	Sealing Sealing
}

// Snapshot is a remote at one moment.
type Snapshot interface {
	Format() Format
	// Heads returns the remote's commit: none if it is empty, and several
	// only where a push of git-remote-s3's kind was interrupted.
	Heads() []git.ID
	// Fetch adds to batch the objects of Heads that it lacks. After ErrMoved, the
	// objects added so far are valid and need not be fetched again.
	Fetch(ctx context.Context, batch *git.Batch) error
	Sealing() Sealing
	// Push returns the bytes of history sent. A nil error means that the store was
	// confirmed to hold all of the update, and nothing that was to be erased.
	Push(ctx context.Context, repo *git.Repo, update Update) (int64, error)
}

// ErrMoved reports that a snapshot is out of date. Take a new one.
var ErrMoved = errors.New("the remote changed meanwhile")

// ErrStuck reports a store that refuses a write whose condition holds.
var ErrStuck = errors.New("refuses to replace")

func (r *Remote) awaitProbe() error {
	if r.AwaitProbe == nil {
		return nil
	}
	return r.AwaitProbe()
}

// Notify is the option of backoff.Retry that passes the cause of each retry to report, if that is set.
func Notify(report func(cause error)) backoff.RetryOption {
	return backoff.WithNotify(func(cause error, _ time.Duration) {
		if report != nil {
			report(cause)
		}
	})
}

// Snapshot reads the remote's current state.
func (r *Remote) Snapshot(ctx context.Context) (Snapshot, error) {
	var snapshot Snapshot
	native, err := r.readManifest(ctx)
	if snapshot = native; err == nil && len(native.Bundles) == 0 {
		var foreign *refSnapshot
		if foreign, err = r.readRef(ctx); err == nil && (foreign.started() || r.Format == GitRemoteS3 || native.Layout != "") {
			snapshot, foreign.marked = foreign, native.Layout != ""
		}
	}
	if err != nil {
		return nil, err
	}
	if r.Format != "" && r.Format != snapshot.Format() {
		err := fmt.Errorf("%s is already in the format %s", r.Location, snapshot.Format())
		return nil, hint.With(err, "leave out --format, or push to a new prefix")
	}
	return snapshot, nil
}

// receive adds the bundle at key to batch, and checks that it leads to head. The
// stored bytes pass through open.
func (r *Remote) receive(ctx context.Context, batch *git.Batch, key string, head git.ID, open func(io.Reader) (io.Reader, error)) error {
	body, err := r.Store.Open(ctx, key)
	if err != nil {
		return err
	}
	defer body.Close()
	var tip git.ID
	bundle, err := open(body)
	if err == nil {
		tip, err = batch.Receive(ctx, bundle, git.VaultLimits())
	}
	_, local := errors.AsType[*fs.PathError](err)
	switch {
	case local, ctx.Err() != nil, errors.Is(err, objstore.ErrUnreachable):
		return cmp.Or(err, context.Cause(ctx))
	case err != nil:
		return r.damaged(key, err)
	case tip != head:
		return r.damaged(key, fmt.Errorf("it leads to %s instead of %s", git.Short(tip), git.Short(head)))
	}
	return nil
}

func (r *Remote) damaged(key string, cause error) error {
	state := "is damaged or unsafe"
	if errors.Is(cause, git.ErrLimit) {
		state = "is refused"
	}
	err := fmt.Errorf("%s/%s %s: %w", r.Location, key, state, cause)
	return hint.With(err, "run `sandbox memory push --repair` in the vault that pushed last, or push to a new prefix")
}

// Prepare builds the bundle for a first push of tip ahead of time, while the caller
// waits for other work. If that fails, the push builds the bundle itself.
func (r *Remote) Prepare(ctx context.Context, repo *git.Repo, tip git.ID) {
	r.prepared, _ = repo.Bundle(ctx, git.MainBranch, tip, git.ID{})
	r.preparedTip = tip
}

// Close frees the bundle from Prepare, if no push used it.
func (r *Remote) Close() {
	if r.prepared != nil {
		_ = r.prepared.Close()
	}
}

// bundle returns a bundle to upload, reusing the prepared one if it fits. It
// enforces the size limit.
func (r *Remote) bundle(ctx context.Context, repo *git.Repo, ref string, tip, since git.ID) (b *git.Bundle, err error) {
	if r.prepared != nil && ref == git.MainBranch && tip == r.preparedTip && since.IsZero() {
		b, r.prepared = r.prepared, nil
	} else if b, err = repo.Bundle(ctx, ref, tip, since); err != nil {
		return nil, err
	}
	if limit := git.VaultLimits().Bundle; b.Size() > limit {
		_ = b.Close()
		return nil, hint.With(fmt.Errorf("the history to push is %w of %d GiB", git.ErrLimit, limit>>30), "keep large files out of the vault")
	}
	return b, nil
}

func (r *Remote) errNotStored(key string) error {
	return hint.With(fmt.Errorf("%s accepted %s but does not hold it", r.Location, key), "check the store, then push again")
}
