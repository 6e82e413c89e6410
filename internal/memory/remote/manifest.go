package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/store"
)

const (
	manifestKey     = "manifest.json"
	manifestFormat  = "sandbox-memory"
	manifestVersion = 1
	bundleDir       = "bundles/"
	maxBundles      = 16
)

type manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Series is drawn by the first push. It keeps a remote that was started
	// afresh from sweeping away the bundles of the one before.
	Series     string `json:"series"`
	Generation int64  `json:"generation"`
	Bundles    []link `json:"bundles"`
}

// link is a bundle that leads from the head of the link before to its own.
type link struct {
	Key    string `json:"key"`
	Head   string `json:"head"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func (l link) head() git.ID {
	id, _ := git.ParseID(l.Head) // readManifest has checked it
	return id
}

func (m manifest) uses(key string) bool {
	return slices.ContainsFunc(m.Bundles, func(l link) bool { return l.Key == key })
}

// manifestSnapshot is a remote in the Native format.
type manifestSnapshot struct {
	remote *Remote
	manifest
	version store.Version
}

func (r *Remote) readManifest(ctx context.Context) (*manifestSnapshot, error) {
	s := &manifestSnapshot{remote: r}
	data, version, err := r.Store.Read(ctx, manifestKey)
	if errors.Is(err, store.ErrNotFound) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	s.version, err = version, json.Unmarshal(data, &s.manifest)
	if err := durable.CheckVersion(r.Location, s.Version, manifestVersion); err != nil && s.manifest.Format == manifestFormat {
		return nil, err
	}
	bad := func(l link) bool {
		return l.head().IsZero() || !strings.HasPrefix(l.Key, bundleDir) || !git.ValidPath(l.Key)
	}
	if err != nil || s.manifest.Format != manifestFormat || len(s.Bundles) == 0 || slices.ContainsFunc(s.Bundles, bad) ||
		strings.ContainsAny(s.Series, "/-") || version == store.Absent {
		err := fmt.Errorf("%s/%s is damaged, or is not a memory's", r.Location, manifestKey)
		return nil, hint.With(err, "check the URL; if it is right, delete that object and push from the most recent vault")
	}
	return s, nil
}

func (s *manifestSnapshot) Format() Format { return Native }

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
		err := s.remote.receive(ctx, batch, l.Key, l.head(), sum)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return s.missing(ctx, l.Key)
		case err != nil:
			return err
		case hex.EncodeToString(sum.Sum(nil)) != l.SHA256:
			return s.remote.damaged(l.Key, errors.New("its checksum is wrong"))
		}
	}
	return nil
}

// missing tells a bundle that was compacted away from one that was lost.
func (s *manifestSnapshot) missing(ctx context.Context, key string) error {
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

// kept returns how many bundles the next push builds on. When there are too
// many, its own bundle also covers the small ones at the end: that is all there
// is to compaction. A bundle is sent again only once those after it add up to
// half its size.
func (m manifest) kept() int {
	keep, small := len(m.Bundles), int64(0)
	if keep < maxBundles {
		return keep
	}
	for keep > 0 && (keep > maxBundles/2 || 2*small >= m.Bundles[keep-1].Size) {
		keep--
		small += m.Bundles[keep].Size
	}
	return keep
}

func (s *manifestSnapshot) Push(ctx context.Context, repo *git.Repo, tip git.ID, whole bool) (int64, error) {
	if slices.Contains(s.Heads(), tip) && !whole {
		_, err := s.verify(ctx, s.manifest)
		return 0, err
	}
	next := manifest{manifestFormat, manifestVersion, cmp.Or(s.Series, token()), s.Generation + 1, nil}
	if !whole {
		next.Bundles = slices.Clone(s.Bundles[:s.kept()])
	}
	added, err := s.upload(ctx, repo, next, tip)
	if err != nil {
		return 0, err
	}
	next.Bundles = append(next.Bundles, added)
	stored, err := s.verify(ctx, next)
	if err == nil {
		err = s.swap(ctx, next, added.Key)
	}
	if errors.Is(err, ErrMoved) && !errors.Is(err, errBusy) {
		_ = s.remote.Store.Delete(ctx, added.Key) // or else a later sweep does
	}
	if err != nil {
		return 0, err
	}
	if len(next.Bundles) <= len(s.Bundles) {
		s.sweep(ctx, stored)
	}
	return added.Size, nil
}

func token() string { return strings.ToLower(rand.Text()[:12]) }

func (s *manifestSnapshot) upload(ctx context.Context, repo *git.Repo, next manifest, tip git.ID) (link, error) {
	var since git.ID
	if n := len(next.Bundles); n > 0 {
		since = next.Bundles[n-1].head()
	}
	f, size, err := bundle(ctx, repo, git.MainBranch, tip, since)
	if err != nil {
		return link{}, err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(f, 0, size)); err != nil {
		return link{}, err
	}
	key := fmt.Sprintf("%s%s-%010d-%s.bundle", bundleDir, next.Series, next.Generation, token())
	return link{key, tip.String(), size, hex.EncodeToString(sum.Sum(nil))}, s.remote.Store.Put(ctx, key, f, store.Any)
}

// verify checks that the store holds every bundle of m, and returns all it holds.
func (s *manifestSnapshot) verify(ctx context.Context, m manifest) ([]store.Object, error) {
	stored, err := s.remote.Store.List(ctx, bundleDir)
	if err != nil {
		return nil, err
	}
	for _, l := range m.Bundles {
		switch {
		case slices.ContainsFunc(stored, func(o store.Object) bool { return o.Key == l.Key && o.Size == l.Size }):
		case s.uses(l.Key):
			return nil, s.missing(ctx, l.Key)
		default:
			return nil, s.unlessMoved(ctx, l.Key, s.remote.errNotStored(l.Key))
		}
	}
	return stored, nil
}

// swap replaces the manifest. What the store answered decides nothing, since
// the answer to a write that happened can be lost: only reading it back does.
func (s *manifestSnapshot) swap(ctx context.Context, next manifest, added string) error {
	data, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return err
	}
	err = s.remote.Store.Put(ctx, manifestKey, bytes.NewReader(append(data, '\n')), s.version)
	if errors.Is(err, store.ErrChanged) {
		err = errBusy // stands if the other write failed too
	}
	return s.unlessMoved(ctx, added, cmp.Or(err, s.remote.errNotStored(manifestKey)))
}

// errBusy is ErrMoved while the manifest is yet to change. A write of ours may
// be the one in flight, so its bundle must stay.
var errBusy = fmt.Errorf("another write is in progress: %w", ErrMoved)

// unlessMoved reads the manifest again, and returns nil if it now uses key,
// ErrMoved if it changed in another way, and otherwise err.
func (s *manifestSnapshot) unlessMoved(ctx context.Context, key string, err error) error {
	now, readErr := s.remote.readManifest(ctx)
	switch {
	case readErr != nil:
		return readErr
	case now.uses(key):
		return nil
	case now.version != s.version:
		return ErrMoved
	default:
		return err
	}
}

// sweep deletes, during a compaction, the bundles that were already out of use
// before it. Those that it replaces wait for the next one, as readers may be at
// them. A bundle of a later generation may be a push in flight, and stays.
func (s *manifestSnapshot) sweep(ctx context.Context, stored []store.Object) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, o := range stored {
		rest, ours := strings.CutPrefix(o.Key, bundleDir+s.Series+"-")
		number, _, _ := strings.Cut(rest, "-")
		if generation, err := strconv.ParseInt(number, 10, 64); ours && err == nil && generation <= s.Generation && !s.uses(o.Key) {
			group.Go(func() error { return s.remote.Store.Delete(ctx, o.Key) })
		}
	}
	_ = group.Wait() // what stays only takes space, until the next sweep
}
