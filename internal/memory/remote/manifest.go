package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
	"github.com/sandbox/sandbox/internal/safefs"
)

const (
	manifestKey     = "manifest.json"
	manifestFormat  = "sandbox-memory"
	manifestVersion = 2
	// plainVersion is for a remote that is not encrypted and has forgotten nothing.
	plainVersion = 1
	bundleDir    = "bundles/"
	maxBundles   = 16
)

type manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Series is a random ID that the first push chooses. It keeps a remote that was
	// started afresh from deleting the bundles of its predecessor.
	Series     string      `json:"series,omitempty"`
	Generation int64       `json:"generation,omitempty"`
	Bundles    []bundleRef `json:"bundles,omitempty"`
	// Erased is the last generation that replaced every bundle in order to erase the old
	// ones. Each push deletes any older bundle, in case the erasing push was killed.
	Erased    int64    `json:"erased,omitempty"`
	Forgotten []string `json:"forgotten,omitempty"`
	Sealing
	// Sealed is the whole manifest, encrypted. The unencrypted fields beside it exist
	// only so that older releases refuse the remote, and for manual recovery.
	Sealed []byte `json:"sealed,omitempty"`
	// Layout is set if the history lies beside this manifest, in that format.
	Layout Format `json:"layout,omitempty"`
}

// bundleRef describes a bundle, which holds the commits from the previous bundle's head to its own.
type bundleRef struct {
	Key    string `json:"key"`
	Head   string `json:"head,omitempty"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"` // like Size, of the bytes that are stored
}

func (l bundleRef) head() git.ID { return git.IDOrZero(l.Head) } // readManifest has checked it

func (m manifest) uses(key string) bool {
	return slices.ContainsFunc(m.Bundles, func(l bundleRef) bool { return l.Key == key })
}

// manifestSnapshot is a remote in the Native format.
type manifestSnapshot struct {
	remote *Remote
	manifest
	version objstore.Version
}

func (r *Remote) readManifest(ctx context.Context) (*manifestSnapshot, error) {
	s := &manifestSnapshot{remote: r}
	data, version, err := r.Store.Read(ctx, manifestKey)
	if errors.Is(err, objstore.ErrNotFound) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	s.version, err = version, json.Unmarshal(data, &s.manifest)
	if err := durable.CheckVersion(r.Location, s.Version, manifestVersion); err != nil && s.manifest.Format == manifestFormat {
		return nil, err
	}
	if err == nil && s.Sealed != nil {
		err = s.unseal()
		if errors.Is(err, seal.ErrNoKey) {
			return nil, fmt.Errorf("%s is encrypted, and %w", r.Location, err)
		}
	} else {
		s.manifest.Sealing = Sealing{} // trust these fields only inside the encrypted manifest
	}
	if err == nil && s.manifest.Format == manifestFormat && s.Layout == GitRemoteS3 && len(s.Bundles) == 0 {
		return s, nil
	}
	bad := func(l bundleRef) bool {
		return l.head().IsZero() || !strings.HasPrefix(l.Key, bundleDir) || !safefs.ValidPath(l.Key)
	}
	if err != nil || s.manifest.Format != manifestFormat || len(s.Bundles) == 0 || slices.ContainsFunc(s.Bundles, bad) ||
		strings.ContainsAny(s.Series, "/-") || version == objstore.Absent {
		err := fmt.Errorf("%s/%s is damaged, or is not a memory's", r.Location, manifestKey)
		return nil, hint.With(err, "check the URL; if it is right, delete that object and push from the most recent vault")
	}
	return s, nil
}

func (s *manifestSnapshot) unseal() error {
	data, err := s.remote.Keys.Open(s.Sealed)
	if err != nil {
		return err
	}
	s.manifest = manifest{}
	if err := json.Unmarshal(data, &s.manifest); err != nil || s.IsSet() && s.Token != "" {
		return err
	}
	return errors.New("it names no recipient")
}

func (r *Remote) writeManifest(ctx context.Context, m manifest, was objstore.Version) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err == nil && m.IsSet() {
		unencrypted := manifest{Format: m.Format, Version: m.Version}
		for _, l := range m.Bundles {
			unencrypted.Bundles = append(unencrypted.Bundles, bundleRef{Key: l.Key, Size: l.Size, SHA256: l.SHA256})
		}
		if unencrypted.Sealed, err = m.Recipients.Seal(data); err == nil {
			data, err = json.MarshalIndent(unencrypted, "", "  ")
		}
	}
	if err != nil {
		return err
	}
	return r.Store.Put(ctx, manifestKey, bytes.NewReader(append(data, '\n')), was)
}

func (s *manifestSnapshot) Format() Format   { return Native }
func (s *manifestSnapshot) Sealing() Sealing { return s.manifest.Sealing }

func (s *manifestSnapshot) Heads() []git.ID {
	if len(s.Bundles) == 0 {
		return nil
	}
	return []git.ID{s.Bundles[len(s.Bundles)-1].head()}
}

func (s *manifestSnapshot) Fetch(ctx context.Context, batch *git.Batch) error {
	held := len(s.Bundles)
	for held > 0 && !batch.Has(s.Bundles[held-1].head()) {
		held--
	}
	for _, l := range s.Bundles[held:] {
		sum := sha256.New()
		err := s.remote.receive(ctx, batch, l.Key, l.head(), func(stored io.Reader) (io.Reader, error) {
			if stored = io.TeeReader(stored, sum); s.IsSet() {
				return s.remote.Keys.Decrypt(stored)
			}
			return stored, nil
		})
		switch {
		case errors.Is(err, objstore.ErrNotFound):
			return s.explainMissing(ctx, l.Key)
		case err != nil:
			return err
		case hex.EncodeToString(sum.Sum(nil)) != l.SHA256:
			return s.remote.damaged(l.Key, errors.New("its checksum is wrong"))
		}
	}
	return nil
}

// explainMissing distinguishes a bundle that compaction removed from one that was lost.
func (s *manifestSnapshot) explainMissing(ctx context.Context, key string) error {
	now, err := s.remote.readManifest(ctx)
	switch {
	case err != nil:
		return err
	case now.uses(key):
		return s.remote.damaged(key, errors.New("it is missing or cut short"))
	default:
		return ErrMoved
	}
}
