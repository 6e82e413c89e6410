package workspace

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// clash names the versions of an edit that the guest has changed too.
func (e edit) clash() string { return fmt.Sprint(e.base.Entry, e.host.Entry, e.over) }

// mergeIn sends a merge of each file that both sides have changed, where that is clean.
func (p *push) mergeIn(ctx context.Context) error {
	clashing := map[string]edit{}
	p.alsoAsk = nil
	for _, e := range p.clashing {
		clashing[e.base.Path], p.alsoAsk = e, append(p.alsoAsk, e.base.Path)
	}
	p.edits, p.clashing = nil, nil
	q := question{visit: func(c Change, guest version) {
		if e, ok := clashing[c.Path]; ok {
			delete(clashing, c.Path)
			p.planMerge(e, c, guest)
		}
	}}
	if mostPaths := 1000; len(clashing) <= mostPaths {
		q.only = filetree.NewScope(p.alsoAsk)
	}
	rv, err := p.ask(ctx, q)
	if err != nil {
		return err
	}
	// The others no longer differ, once what a killed sync had sent is accounted for.
	hidden := filetree.HiddenScope(p.found.Hidden)
	for path, e := range clashing {
		if e.base = filetree.Find(p.files, path); !filetree.HasPath(rv.Refused, path) && !hidden.Covers(path) {
			delete(p.held, path)
			p.edits = append(p.edits, e)
		} else {
			p.Clashes[keyOf(path)] = e.clash()
		}
	}
	// What the guest's file does not hold never got there.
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
	if c.isDoubtful { // what the guest has removed stays removed
		c.base = e.base
	}
	base, host := p.originals.version(c.base), p.originals.version(e.host.File)
	v, clean := merged(base, guest, host)
	if !clean || c.isUnmerged {
		p.Clashes[keyOf(path)] = e.clash()
		return
	}
	if v.Entry == host.Entry && !c.isStale() {
		// The host happens to have the guest's change too. That stays the guest's, as in decide.
		if rest, clean := merged(guest, host, base); clean && rest.isText {
			p.originals.keep(rest.ID, rest.data)
			e.host.File = rest.File
		}
	}
	p.originals.keepText(v)
	v.Path, v.Stamp = path, 0
	e.put = &v.File
	delete(p.held, path)
	p.edits = append(p.edits, e)
}
