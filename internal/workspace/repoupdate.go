package workspace

import (
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

func (p *push) updateFor(r *hostRepo, sent []edit, isFirst bool) (o protocol.RepoUpdate, err error) {
	o.Move, o.Filters = r.move, r.filters()
	inGuest := func(path string) filetree.File {
		if filetree.Contains(p.sending, path) {
			return filetree.Find(p.sending, path)
		}
		return filetree.Find(p.files, path)
	}
	commit := r.commit
	if r.blocked != "" {
		commit = p.baseOf(r)
	}
	paths := slices.Concat(filetree.Paths(p.versionLog), filetree.Paths(p.sending))
	slices.Sort(paths)
	r.expectLookups(commit, len(paths))
	for _, path := range slices.Compact(paths) {
		if p.repoOf(path) != r || len(o.Watch) == protocol.MaxWatched {
			continue
		}
		if committed := r.entryAt(commit, path); committed.IsFile() && committed.ID != inGuest(path).ID && r.filterOf(path) == "" && p.checkedOut(r, path, committed).ID != inGuest(path).ID {
			o.Watch = append(o.Watch, r.GitPath(path))
		}
	}
	hasFiltered := false
	for _, e := range sent {
		if path := e.base.Path; !e.host.IsZero() && p.repoOf(path) == r && (e.host.Encrypted || r.filterOf(path) != "") {
			// In the first copy, times and sizes match the index.
			if hasFiltered = true; e.host.Encrypted || !isFirst {
				o.Restat = append(o.Restat, r.GitPath(path))
			}
		}
	}
	if len(o.Filters) > 0 && (hasFiltered || p.histories[r] != nil) {
		var stale wire.Strings
		o.Filtered, stale, err = p.filteredFiles(r, inGuest)
		o.Restat = append(o.Restat, stale...)
	}
	return o, err
}
