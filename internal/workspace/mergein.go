package workspace

import (
	"context"
	"fmt"
	"slices"
)

// clash names the versions of an edit that the guest has changed too.
func (e edit) clash() string { return fmt.Sprint(e.base.Entry, e.host.Entry, e.over) }

// mergeIn sends a merge of each file that both sides have changed, where that is clean.
func (p *push) mergeIn(ctx context.Context) error {
	clashing := map[string]edit{}
	p.alsoAsk = nil
	for _, e := range p.clashing {
		clashing[e.base.path], p.alsoAsk = e, append(p.alsoAsk, e.base.path)
	}
	p.edits, p.clashing = nil, nil
	q := question{visit: func(c Change, guest version) {
		if e, ok := clashing[c.Path]; ok {
			delete(clashing, c.Path)
			p.planMerge(e, c, guest)
		}
	}}
	if mostPaths := 1000; len(clashing) <= mostPaths {
		q.only = newScope(p.alsoAsk)
	}
	rv, err := p.ask(ctx, q)
	if err != nil {
		return err
	}
	// The others no longer differ, once what a killed sync had sent is accounted for.
	hidden := hiddenScope(p.found.hidden)
	for path, e := range clashing {
		if e.base = find(p.files, path); !has(rv.Refused, path) && !hidden.covers(path) {
			delete(p.held, path)
			p.edits = append(p.edits, e)
		} else {
			p.Clashes[keyOf(path)] = e.clash()
		}
	}
	// What the guest's file does not hold never got there.
	p.sending = slices.DeleteFunc(p.sending, func(f file) bool { return has(p.alsoAsk, f.path) })
	if p.hasSettled = true; len(p.edits) == 0 {
		return nil
	}
	slices.SortFunc(p.edits, func(a, b edit) int { return byPath(a.base, b.base) })
	return p.run(ctx)
}

func (p *push) planMerge(e edit, c Change, guest version) {
	path := c.Path
	e.base, e.over = find(p.files, path), guest.Entry
	if e.base.Entry == e.host.Entry {
		delete(p.held, path)
		return
	}
	if c.isDoubtful { // what the guest has removed stays removed
		c.base = e.base
	}
	base, host := p.originals.version(c.base), p.originals.version(e.host.file)
	v, clean := merged(base, guest, host)
	if !clean || c.isUnmerged {
		p.Clashes[keyOf(path)] = e.clash()
		return
	}
	if v.Entry == host.Entry && !c.isStale() {
		// The host happens to have the guest's change too. That stays the guest's, as in decide.
		if rest, clean := merged(guest, host, base); clean && rest.isText {
			p.originals.keep(rest.ID, rest.data)
			e.host.file = rest.file
		}
	}
	p.originals.keepText(v)
	v.path, v.stamp = path, 0
	e.put = &v.file
	delete(p.held, path)
	p.edits = append(p.edits, e)
}
