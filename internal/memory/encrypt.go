package memory

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
)

// Protection is the encryption that a user requests for a remote. The vault
// remembers it. The zero Protection changes nothing.
type Protection struct {
	// Encrypt encrypts the remote with age.
	Encrypt bool
	// Recipients replaces the public keys that the remote is encrypted to.
	Recipients seal.Recipients
	// Identity is a file of private keys.
	Identity string
	// SSE requests server-side encryption from the bucket.
	SSE objstore.SSE
}

// Encryption says who can read a remote. Scripts depend on its JSON.
type Encryption struct {
	Recipients []string `json:"recipients"`
	// Identity is the file of the private key that is used here.
	Identity string `json:"identity"`
	// Dropped lists the recipients that this push removed.
	Dropped []string `json:"dropped,omitempty"`
}

// prepare returns the change that p makes to the state of a vault that is being
// initialised. The caller saves it together with the remote, so no push can run in between.
func (p Protection) prepare(ctx context.Context, place Place, result *Initialized) (change func(*state), err error) {
	var known state
	if result.Existed {
		if known, err = readState(place.Dir); err != nil {
			return nil, err
		}
	}
	keys, recipients, err := p.resolve(ctx, *place.Env, known, known.Recipients)
	if err != nil {
		return nil, err
	}
	for location, seen := range known.Seen {
		if seen.Token != "" && !slices.Equal(recipients, known.Recipients) {
			err := fmt.Errorf("%s is already encrypted, to other recipients", location)
			return nil, hint.With(err, "change them with `sandbox memory push --encrypt --recipient KEY`")
		}
	}
	if p.Encrypt {
		result.Encryption = &Encryption{Recipients: recipients, Identity: keys.Used}
	}
	return p.change(keys, recipients), nil
}

func (p Protection) keyring(env config.Env, known state) *seal.Keyring {
	keys := &seal.Keyring{Env: env, Remembered: known.Identity}
	if p.Identity != "" {
		keys.Named = env.Abs(p.Identity)
	}
	return keys
}

// resolve returns the keyring, and the recipients that result from applying p to the current ones.
func (p Protection) resolve(ctx context.Context, env config.Env, known state, recipients seal.Recipients) (*seal.Keyring, seal.Recipients, error) {
	var err error
	keys := p.keyring(env, known)
	if len(p.Recipients) > 0 {
		recipients = p.Recipients
	}
	if p.Encrypt {
		recipients, err = keys.Include(ctx, recipients)
	}
	return keys, recipients, err
}

func (p Protection) change(keys *seal.Keyring, recipients seal.Recipients) func(*state) {
	return func(known *state) {
		if p.Encrypt {
			known.Recipients = recipients
		}
		known.Identity, known.SSE = cmp.Or(keys.Used, keys.Named, known.Identity), cmp.Or(p.SSE, known.SSE)
	}
}

func (s *syncer) trusts(found remote.Sealing) bool {
	return s.seen.Token == "" || found.Follows(s.seen.Token)
}

// checkSealing refuses a remote that was encrypted when last seen, if someone without a
// key may have written it since. That person would control its notes and its recipients.
func (s *syncer) checkSealing(found remote.Sealing) error {
	var err error
	switch {
	case s.trusts(found), s.result.Empty, s.options.Encrypt:
		return nil
	case found.IsSet():
		err = fmt.Errorf("%s was put back to an earlier state, or replaced by someone who could not read it", s.remote.Location)
	default:
		err = fmt.Errorf("%s is no longer encrypted", s.remote.Location)
	}
	return hint.With(err, "if you trust what it holds now, `sandbox memory push --encrypt` merges that and encrypts it to this vault's recipients")
}

// chooseSealing returns the encryption for a push. An encrypted remote keeps its
// recipients, which another machine may have changed, unless the user names others.
func (s *syncer) chooseSealing(ctx context.Context, snapshot remote.Snapshot) (remote.Sealing, error) {
	found := snapshot.Sealing()
	next := found
	if snapshot.Format() == remote.GitRemoteS3 && (s.options.Encrypt || len(s.known.Recipients) > 0) {
		return next, hint.With(fmt.Errorf("the format %s cannot be encrypted", remote.GitRemoteS3), "push to a new prefix, without --format")
	}
	if !found.IsSet() || !s.trusts(found) {
		next.Recipients = s.known.Recipients
	}
	if s.options.Encrypt {
		keys, recipients, err := s.options.resolve(ctx, *s.Env, s.known, next.Recipients)
		if err != nil {
			return next, err
		}
		// Save this before pushing, so that no later push can go out in the clear.
		if err := updateState(ctx, s.Dir, s.options.change(keys, recipients)); err != nil {
			return next, err
		}
		next.Recipients, s.remote.Keys.Remembered, s.remote.Keys.Used = recipients, keys.Used, keys.Used
	} else if own, _ := s.location("", s.known); next.IsSet() && !found.IsSet() && !s.result.Empty && own != s.remote.Location {
		err := fmt.Errorf("this memory is encrypted, and %s is not", s.remote.Location)
		return next, hint.With(err, "add --encrypt, which locks out whoever has no key, or push to a new prefix")
	}
	switch {
	case !next.IsSet():
	case !found.IsSet():
		next.Token = cmp.Or(s.seen.Token, rand.Text())
	case !s.trusts(found) || len(dropped(found, next)) > 0: // a removed recipient knows the old token
		next.Token, next.Earlier = rand.Text(), slices.Concat(found.Earlier, []string{found.Token})
		if !s.trusts(found) {
			next.Earlier = append(next.Earlier, s.seen.Token)
		}
	}
	return next, nil
}

// recordSealing records the remote's encryption, given its values before and after the sync.
func (s *syncer) recordSealing(found, now remote.Sealing) {
	if !now.IsSet() {
		return
	}
	s.seen.Token, s.result.Encryption = now.Token, &Encryption{now.Recipients, s.remote.Keys.Used, dropped(found, now)}
}

func dropped(before, after remote.Sealing) []string {
	return slices.DeleteFunc(slices.Clone(before.Recipients), func(key string) bool { return slices.Contains(after.Recipients, key) })
}
