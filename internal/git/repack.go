package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

const maxPacks = 24

// repack joins the small packs once there are too many, losing no object. A
// pack is rewritten only when those below it add up to half its size, so each
// byte is copied a logarithmic number of times.
func (r *Repo) repack(ctx context.Context) error {
	if len(r.store.list()) <= maxPacks {
		return nil
	}
	packs := slices.DeleteFunc(slices.Clone(r.store.list()), (*pack).hasGitMetadata)
	if len(packs) <= maxPacks {
		return nil
	}
	keep, small := len(packs), 0
	for keep > 0 && (keep > maxPacks/3 || 2*small >= len(packs[keep-1].data)) {
		keep--
		small += len(packs[keep].data)
	}
	packs = packs[keep:]

	var ids []ID
	commits := map[ID]Step{}
	for _, p := range packs {
		for _, at := range p.layout().byOffset {
			id := p.id(at.position)
			ids = append(ids, id)
			if e, err := parseEntry(p.data, at.offset); err == nil && e.kind == plumbing.CommitObject {
				if c, err := r.step(id); err == nil {
					commits[id] = c
				}
			}
		}
	}
	w, err := r.newPackWriter("")
	if err != nil {
		return err
	}
	defer w.discard()
	out := packer{repo: r, out: w, wants: func(id ID) bool {
		return slices.ContainsFunc(packs, func(p *pack) bool { _, ok := p.find(id); return ok })
	}}
	// History is walked only to find good deltas, and git may have pruned parts of an
	// unreferenced one.
	if err := out.addHistory(ctx, parentsFirst(commits)); err != nil && !errors.Is(err, errMissing) {
		return err
	}
	for _, id := range ids {
		if err := out.add(id, ID{}); err != nil {
			return err
		}
	}
	joined, err := w.install(r.store)
	if err != nil {
		return err
	}
	// git's multi-pack index would still name the old packs.
	stale := []string{filepath.Join(r.store.dir, "pack", "multi-pack-index")}
	for _, p := range packs {
		if p.path != joined {
			stale = append(stale, p.path+".idx", p.path+".rev", p.path+".pack")
		}
	}
	for _, path := range stale {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return r.store.rescan()
}

func (p *pack) hasGitMetadata() bool {
	return slices.ContainsFunc([]string{".keep", ".bitmap", ".mtimes", ".promisor"}, func(ext string) bool { return exists(p.path + ext) })
}
