package workspace

import (
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
)

// order is what a guest is to do to a repository once a push's files have arrived.
// Its paths are as git names them.
type order struct {
	Move *move `json:"move"`
	// Watch are tracked files with uncommitted edits of the host's. git is to tell when it overwrites one.
	Watch wire.Strings `json:"watch"`
	// Filters are to get a stand-in, which knows the Forms.
	Filters []string `json:"filters"`
	Forms   []form   `json:"forms"`
	// Restat are filtered files of which the index may have the wrong size.
	Restat wire.Strings `json:"restat"`
}

// mostWatched bounds the processes that git starts for a reset. Past it, only
// a file's content tells whether git has taken it back.
const mostWatched = 200

func (p *push) orderFor(r *hostRepo, sent []edit, isFirst bool) (o order, err error) {
	o.Move, o.Filters = r.move, r.filters()
	inGuest := func(path string) file {
		if lists(p.sending, path) {
			return find(p.sending, path)
		}
		return find(p.files, path)
	}
	commit := r.commit
	if r.apart != "" {
		commit = p.baseOf(r)
	}
	paths := slices.Concat(pathsOf(p.trail), pathsOf(p.sending))
	slices.Sort(paths)
	r.expectLookups(commit, len(paths))
	for _, path := range slices.Compact(paths) {
		if p.repoOf(path) != r || len(o.Watch) == mostWatched {
			continue
		}
		if committed := r.entryAt(commit, path); committed.IsFile() && committed.ID != inGuest(path).ID && r.filterOf(path) == "" && p.checkedOut(r, path, committed).ID != inGuest(path).ID {
			o.Watch = append(o.Watch, r.nameOf(path))
		}
	}
	hasFiltered := false
	for _, e := range sent {
		if path := e.base.path; !e.host.IsZero() && p.repoOf(path) == r && (e.host.sealed || r.filterOf(path) != "") {
			// The first copy has the times and sizes that the index has.
			if hasFiltered = true; e.host.sealed || !isFirst {
				o.Restat = append(o.Restat, r.nameOf(path))
			}
		}
	}
	if len(o.Filters) > 0 && (hasFiltered || p.histories[r] != nil) {
		var stale wire.Strings
		o.Forms, stale, err = p.formsOf(r, inGuest)
		o.Restat = append(o.Restat, stale...)
	}
	return o, err
}
