package git

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sandbox/sandbox/internal/hint"
)

// Bundle returns a git bundle that sets ref to tip, for a reader who already
// has the commit since, which may be zero.
func (r *Repo) Bundle(ctx context.Context, ref string, tip, since ID) (*Bundle, error) {
	history, err := r.Compare(tip, since)
	if err != nil {
		return nil, err
	}
	var header strings.Builder
	header.WriteString(bundleV2 + "\n")
	named := map[ID]bool{}
	for _, c := range history.Ahead {
		named[c.ID] = true
		for _, parent := range c.Parents {
			if !named[parent] {
				named[parent] = true
				fmt.Fprintf(&header, "-%s\n", parent)
			}
		}
	}
	if len(history.Ahead) == 0 {
		fmt.Fprintf(&header, "-%s\n", tip)
	}
	fmt.Fprintf(&header, "%s %s\n\n", tip, ref)

	w, err := r.newPackWriter(header.String())
	if err != nil {
		return nil, err
	}
	defer w.discard()
	w.borrows = true
	p := packer{repo: r, out: w, readerHas: map[ID]bool{}}
	p.wants = func(id ID) bool { return !p.readerHas[id] }
	if err := p.addHistory(ctx, history.Ahead); err != nil {
		return nil, err
	}
	return w.splice()
}

// Scratch returns an empty file without a name, on the repository's filesystem.
func (r *Repo) Scratch() (*os.File, error) {
	f, err := r.tempFile()
	if err == nil {
		_ = os.Remove(f.Name())
	}
	return f, err
}

// packer copies objects into a pack. It stores each as a delta against its
// previous version at the same path, which needs no search and is what keeps a
// one-line change to a large folder small.
type packer struct {
	repo      *Repo
	out       *packWriter
	wants     func(ID) bool
	readerHas map[ID]bool // delta bases that the reader has; nil if the pack must be self-contained
}

// addHistory adds what commits introduce. Parents must precede their children.
func (p *packer) addHistory(ctx context.Context, commits []Step) error {
	for _, c := range commits {
		var before []ID
		for _, id := range c.Parents {
			parent, err := p.repo.Commit(id)
			if err != nil {
				return err
			}
			before = append(before, parent.Tree)
		}
		if err := p.add(c.ID, ID{}); err != nil {
			return err
		}
		if err := p.addTree(ctx, c.Tree, before); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addTree(ctx context.Context, id ID, before []ID) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if slices.Contains(before, id) || p.out.has(id) || !p.wants(id) {
		return nil
	}
	entries, err := p.repo.tree(id)
	if err != nil {
		return err
	}
	old := make([][]treeEntry, len(before))
	for i, tree := range before {
		if old[i], err = p.repo.tree(tree); err != nil {
			return err
		}
	}
	var versions []ID
	for _, e := range entries {
		versions = versions[:0]
		for i := range old {
			for len(old[i]) > 0 && compareEntries(old[i][0], e) < 0 {
				old[i] = old[i][1:]
			}
			if len(old[i]) > 0 && old[i][0].name == e.name && kindOf(old[i][0].Mode) == kindOf(e.Mode) {
				versions = append(versions, old[i][0].ID)
			}
		}
		switch kind := kindOf(e.Mode); {
		case kind == plumbing.TreeObject:
			err = p.addTree(ctx, e.ID, versions)
		case kind == plumbing.BlobObject && !slices.Contains(versions, e.ID):
			if err = p.checkSize(e); err == nil {
				err = p.add(e.ID, first(versions))
			}
		}
		if err != nil {
			return err
		}
	}
	return p.add(id, first(before))
}

// checkSize refuses a file that git committed but that is too large for any reader of the
// bundle.
func (p *packer) checkSize(e treeEntry) error {
	if p.readerHas == nil {
		return nil
	}
	size, err := p.repo.sizeOf(e.ID)
	if limit := VaultLimits().Object; err == nil && size.bytes > limit {
		err = hint.With(tooLarge(e.name+", which git committed,", limit), "take it out of the unpushed commits with git, then push again")
	}
	return err
}

func first(ids []ID) ID {
	if len(ids) == 0 {
		return ID{}
	}
	return ids[0]
}

// add adds one object; previous, if not zero, is likely to resemble it.
func (p *packer) add(id, previous ID) error {
	if p.out.has(id) || !p.wants(id) {
		return nil
	}
	if p.readerHas != nil && !previous.IsZero() && !p.out.has(previous) {
		// Never send the base later, as after a revert: the two could become deltas of each
		// other.
		p.readerHas[previous] = true
	}
	var stored packEntry
	if pack, i := p.repo.store.locate(id); pack != nil {
		var err error
		if stored, err = pack.stored(i); err != nil {
			return err
		}
	}
	whole := stored.body != nil && !stored.kind.IsDelta()
	if stored.kind.IsDelta() && p.canBuildOn(stored.baseID) || whole && !p.canBuildOn(previous) {
		return p.out.add(id, stored)
	}
	obj, err := p.repo.read(id)
	if err != nil {
		return err
	}
	if p.canBuildOn(previous) {
		base, err := p.repo.read(previous)
		if err != nil {
			return err
		}
		if delta := smallDelta(base.data, obj.data); delta != nil {
			e := deflated(plumbing.REFDeltaObject, delta)
			e.baseID = previous
			return p.out.add(id, e)
		}
	}
	if !whole {
		stored = deflated(obj.kind, obj.data)
	}
	return p.out.add(id, stored)
}

func (p *packer) canBuildOn(base ID) bool {
	record, inside := p.out.written[base]
	return inside && record.chain < maxChain || p.readerHas[base]
}
