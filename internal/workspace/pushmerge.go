package workspace

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// conflictKey identifies the three versions of a file that both sides have changed.
func (e edit) conflictKey() string { return fmt.Sprint(e.base.Entry, e.host.Entry, e.over) }

// sendMerges merges each file that both sides have changed, and sends the merges that are
// clean.
func (p *push) sendMerges(ctx context.Context) error {
	conflicting := map[string]edit{}
	p.alsoAsk = nil
	for _, e := range p.conflicting {
		conflicting[e.base.Path], p.alsoAsk = e, append(p.alsoAsk, e.base.Path)
	}
	p.edits, p.conflicting = nil, nil
	q := reviewOptions{visit: func(c Change, guest version) {
		if e, ok := conflicting[c.Path]; ok {
			delete(conflicting, c.Path)
			p.planMerge(e, c, guest)
		}
	}}
	if maxPaths := 1000; len(conflicting) <= maxPaths {
		q.only = filetree.NewScope(p.alsoAsk)
	}
	rv, err := p.runReview(ctx, q)
	if err != nil {
		return err
	}
	// The remaining files match the baseline, once the files of an interrupted sync are
	// confirmed.
	hidden := filetree.HiddenScope(p.found.Hidden)
	for path, e := range conflicting {
		if e.base = filetree.Find(p.files, path); !filetree.HasPath(rv.Refused, path) && !hidden.Covers(path) {
			delete(p.held, path)
			p.edits = append(p.edits, e)
		} else {
			p.Conflicts[keyOf(path)] = e.conflictKey()
		}
	}
	// An unconfirmed version that the guest's file does not include never arrived.
	p.sending = slices.DeleteFunc(p.sending, func(f filetree.File) bool { return filetree.HasPath(p.alsoAsk, f.Path) })
	if p.hasSettled = true; len(p.edits) == 0 {
		return nil
	}
	slices.SortFunc(p.edits, func(a, b edit) int { return filetree.ByPath(a.base, b.base) })
	return p.run(ctx)
}

func (p *push) planMerge(e edit, c Change, guest version) {
	path := c.Path
	e.base, e.over = filetree.Find(p.files, path), guest.Entry
	if e.base.Entry == e.host.Entry {
		delete(p.held, path)
		return
	}
	if c.mayBeIntended { // what the guest has removed stays removed
		c.base = e.base
	}
	base, host := p.texts.version(c.base), p.texts.version(e.host.File)
	v, clean := merge3(base, guest, host)
	if !clean || c.isUnmerged {
		p.Conflicts[keyOf(path)] = e.conflictKey()
		return
	}
	if v.Entry == host.Entry && !c.isStale() {
		// The host happens to have the guest's change too. The change stays the guest's, as in
		// selectEdits.
		if rest, clean := merge3(guest, host, base); clean && rest.isText {
			p.texts.keep(rest.ID, rest.data)
			e.host.File = rest.File
		}
	}
	p.texts.keepText(v)
	v.Path, v.Stamp = path, 0
	e.put = &v.File
	delete(p.held, path)
	p.edits = append(p.edits, e)
}
