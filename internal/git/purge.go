package git

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

// ErrPurged reports a batch that may build on objects which are gone.
var ErrPurged = errors.New("the history was rewritten meanwhile")

// purgeMark is a file whose content changes with every purge.
const purgeMark = OwnDir + "/purged"

// lastPurge returns the content of purgeMark. If there has been a purge, it rescans the packs,
// so that deleted ones are no longer used.
func (r *Repo) lastPurge() string {
	mark, err := os.ReadFile(filepath.Join(r.Dir, purgeMark))
	if err == nil {
		_ = r.store.rescan() // a later read reports any error
	}
	return string(mark)
}

func (b *Batch) checkNotPurged() error {
	if b.repo.lastPurge() != b.purge {
		return hint.With(ErrPurged, "repeat the command")
	}
	return nil
}

// purge leaves one pack with what roots need, and removes all else in .git that
// can hold a file's name, its content or a message. The refs must be loose.
func (r *Repo) purge(ctx context.Context, roots []ID) error {
	w, err := r.newPackWriter("")
	if err != nil {
		return err
	}
	defer w.discard()
	out := packer{repo: r, out: w, wants: func(ID) bool { return true }}
	for _, id := range roots {
		if err := out.addRoot(ctx, id); err != nil {
			return err
		}
	}
	pack, err := w.install(r.store)
	if err != nil {
		return err
	}
	kept := []string{pack + ".pack", pack + ".idx", r.gitPath(stashLog)}
	var obsolete []string
	for _, dir := range []string{r.store.dir, r.gitPath("logs"), r.gitPath("rr-cache"), r.gitPath("lost-found"), filepath.Join(r.Dir, OwnDir)} {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			// In OwnDir, keep the state and the locks. Everything else is a cache.
			isState := filepath.Dir(path) == filepath.Join(r.Dir, OwnDir) && (strings.HasSuffix(path, ".json") || strings.HasSuffix(path, "lock") || strings.HasSuffix(path, purgeMark))
			if err == nil && !entry.IsDir() && !isState && !slices.Contains(kept, path) {
				obsolete = append(obsolete, path)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	top, err := os.ReadDir(r.gitPath(""))
	if err != nil {
		return err
	}
	for _, entry := range top {
		name := entry.Name()
		if strings.HasSuffix(name, "_HEAD") || strings.HasSuffix(name, "MSG") || strings.HasPrefix(name, "sharedindex.") || name == "AUTO_MERGE" || name == "packed-refs" {
			obsolete = append(obsolete, r.gitPath(name))
		}
	}
	r.store.held.Store(nil)
	// Delete objects last, so that no remaining file refers to a deleted object.
	for _, path := range slices.Backward(obsolete) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := durable.WriteFile(filepath.Join(r.Dir, purgeMark), []byte(rand.Text()), 0o644); err != nil {
		return err
	}
	return r.store.rescan()
}

// addRoot adds a commit or a tag with all of its history.
func (p *packer) addRoot(ctx context.Context, id ID) error {
	if id.IsZero() || p.out.has(id) {
		return nil
	}
	obj, err := p.repo.read(id)
	if err != nil {
		return err
	}
	if obj.kind == plumbing.TagObject {
		target, err := taggedBy(obj)
		if err != nil {
			return err
		}
		return errors.Join(p.add(id, ID{}), p.addRoot(ctx, target))
	}
	history, err := p.repo.Compare(id, ID{})
	if err != nil {
		return err
	}
	return p.addHistory(ctx, history.Ahead)
}
