package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// evidence is what is known of a file that differs from the baseline.
type evidence struct {
	guest version
	// checkout is what git in the guest last wrote to the path, if it has since the host did.
	checkout version
	host     filetree.Stat
	flags    uint64
	// isMoved says that the guest has deleted the file, and has its content at a new path.
	isMoved bool
}

// judge sorts the files that differ from the baseline: what the guest has authored,
// what it may not change, and what is only an older version.
func (r *review) judge(ctx context.Context, files []filetree.File) error {
	bounds := r.boundsAround(r.found)
	var cases []evidence
	var wanted, arrived []filetree.File
	added := map[git.ID]bool{}
	for _, repo := range r.repos {
		repo.expectLookups(repo.stands, len(files))
	}
	for _, f := range files {
		// git may have undone the user's rename.
		if repo := r.repoOf(f.Path); f.Size > 0 && !filetree.Contains(r.files, f.Path) && repo != nil && repo.entryAt(repo.stands, f.Path).ID != f.ID {
			added[f.ID] = true
		}
	}
	for _, f := range files {
		e := evidence{guest: version{File: f}, flags: f.Stamp}
		e.guest.Stamp = 0
		c := Change{Path: f.Path, base: filetree.Find(r.files, f.Path), guest: f}
		e.isMoved = f.IsZero() && added[c.base.ID]
		switch doubtful := filetree.Find(r.sending, f.Path); {
		case f.Entry == c.base.Entry:
			continue
		case filetree.Contains(r.sending, f.Path) && f.Entry == doubtful.Entry:
			arrived = append(arrived, doubtful) // a killed sync put it there
			continue
		case r.isOutput && r.refusesOutput(c, bounds), !r.isOutput && (bounds.Forbids(f.Path) || c.isTrap(r.host)):
			r.Refused = append(r.Refused, f.Path)
			continue
		}
		var err error
		if e.host, err = r.hostFile(f.Path); err != nil {
			return err
		}
		if cases = append(cases, e); r.needsText(e) {
			if repo := r.repoOf(f.Path); repo != nil && repo.standing.Present && len(r.trailOf(f.Path)) > 0 {
				wanted = append(wanted, filetree.File{Path: repo.Path + ".git/" + protocol.CheckoutRecord(repo.GitPath(f.Path))})
			}
			wanted = append(wanted, f)
		}
	}
	r.confirm(arrived)
	// decideUpTo decides those that need nothing more from the guest.
	decideUpTo := func(path string) {
		for ; len(cases) > 0 && cases[0].guest.Path != path; cases = cases[1:] {
			r.decide(cases[0])
		}
	}
	var checkout version
	err := r.fetch(ctx, wanted, wire.FetchRequest{}, func(f filetree.Stat, content func(io.Writer) error) error {
		v, err := readVersion(f, content, filetree.MaxText)
		if err != nil && !errors.Is(err, errUnsettled) {
			return err
		}
		if protocol.InGitDir(f.Path) {
			checkout = v
			return nil
		}
		decideUpTo(f.Path)
		if cases[0].checkout, checkout = checkout, (version{}); err == nil && (v.IsZero() || v.Size <= filetree.MaxText) {
			cases[0].guest = v
		}
		r.decide(cases[0])
		cases = cases[1:]
		return nil
	})
	if err == nil {
		decideUpTo("")
	}
	return err
}

// confirm records that files which a killed sync was sending have arrived.
func (b *baseline) confirm(arrived []filetree.File) {
	if len(arrived) > 0 {
		b.settle(arrived, byHost)
		b.sending = slices.DeleteFunc(b.sending, func(f filetree.File) bool { return filetree.Contains(arrived, f.Path) })
	}
}

// HostRefsFile returns the host's file, in the form in which a guest would have it.
func (s *session) hostFile(path string) (filetree.Stat, error) {
	if f, _ := s.listed(path); f.Encrypted {
		return f.Stat, nil
	}
	return s.host.StatAndHash(path)
}

func (s *session) hostVersion(f filetree.Stat) version {
	if listed, _ := s.listed(f.Path); listed.Encrypted || f.IsZero() || f.Size > filetree.MaxText {
		return s.originals.version(f.File)
	}
	data, err := s.host.Read(f.File)
	return version{f.File, data, err == nil && isText(data) && git.BlobID(data) == f.ID}
}

func (r *review) needsText(e evidence) bool {
	path := e.guest.Path
	shared, repo := filetree.Find(r.files, path), r.repoOf(path)
	return e.guest.IsFile() && e.guest.Size <= filetree.MaxText && (r.visit != nil || e.flags&protocol.FlagUnmerged != 0 ||
		filetree.Contains(r.sending, path) ||
		slices.ContainsFunc(r.trailOf(path), filetree.File.IsFile) ||
		e.host.IsFile() && e.host.Entry != e.guest.Entry && !shared.IsZero() && (e.host.Entry != shared.Entry || repo != nil && repo.stands != r.baseOf(repo)))
}

func (r *review) decide(e evidence) {
	path := e.guest.Path
	shared := filetree.Find(r.files, path)
	if doubtful := filetree.Find(r.sending, path); filetree.Contains(r.sending, path) && e.guest.holds(r.originals.version(shared), r.originals.version(doubtful)) {
		r.confirm([]filetree.File{doubtful}) // a killed sync put it there, and the guest has gone on from it
		shared = doubtful
	}
	if e.guest.Entry == shared.Entry {
		return
	}
	c := Change{Path: path, Kind: Modified, base: r.ancestor(e, shared), guest: e.guest.File}
	c.isDoubtful = c.base.Entry != shared.Entry && r.mayBeMeant(e)
	// No copy can be stale of a version that the guest has never had.
	isMeant := c.isDoubtful && r.Unseen[keyOf(path)] && len(lastStretch(r.trailOf(path))) == 1
	if isMeant || (c.isStale() || c.isDoubtful) && filetree.HasPath(r.named, path) {
		c.base, c.isDoubtful = shared, false
	}
	if c.isDoubtful && !c.isStale() {
		r.Reverted = append(r.Reverted, path)
	}
	c.isUnmerged = e.flags&protocol.FlagUnmerged != 0 && bytes.Contains(append([]byte("\n"), e.guest.data...), []byte("\n<<<<<<< "))
	switch {
	case c.base.IsZero():
		c.Kind = Added
	case c.guest.IsZero():
		c.Kind = Deleted
	}
	c.isAgreed = e.host.Entry == c.guest.Entry
	if c.Both = e.host.Entry != c.base.Entry; c.Both && !c.isAgreed && !c.isStale() {
		v, clean := merged(r.originals.version(c.base), r.hostVersion(e.host), e.guest)
		c.isAgreed, c.clashes = clean && v.Entry == e.host.Entry, !clean
	}
	switch r.differing = append(r.differing, c); {
	case c.isStale():
		if repo := r.repoOf(path); !c.isAgreed && !r.isAhead(repo) {
			r.Reverted = append(r.Reverted, path)
		}
	case !c.isAgreed:
		r.Changes = append(r.Changes, c)
	}
	if r.visit != nil {
		r.visit(c, e.guest)
	}
}

// ancestor returns the version that the guest's file was made from. That is the
// baseline's, unless git in the guest, or a stale copy, has taken it back in time.
func (r *review) ancestor(e evidence, shared filetree.File) filetree.File {
	path := e.guest.Path
	repo := r.repoOf(path)
	if repo == nil || r.Histories[repo.Path] == "" || repo.exotic != "" {
		return shared // the guest has no history to go back in
	}
	committed, trail := r.fileAt(repo, repo.stands, path), r.trailOf(path)
	stood := r.baseOf(repo)
	if id, ok := r.Stood[keyOf(path)]; ok {
		stood = git.IDOrZero(id)
	}
	isNewRepo := repo.stands.IsZero() && !e.guest.IsZero() // as after `git init`
	if repo.stands != stood && !isNewRepo && committed.Entry != shared.Entry && repo.entryAt(stood, path) != repo.entryAt(repo.stands, path) && !wasApplied(trail, committed) {
		return committed // the guest stands on another commit
	}
	now := r.originals.version(shared)
	wasReset := e.flags&protocol.FlagApplied != 0 && slices.ContainsFunc(lastStretch(trail), func(step filetree.File) bool { return step.Stamp == byGuest })
	// The guest's own commit may take back its own work.
	isRedone := e.flags&protocol.FlagCommitted != 0 && r.isFromGuest(path) && r.withoutHostEdits(now, r.originals.version(committed)).Entry == now.Entry
	switch {
	case e.isMoved:
		return shared
	case wasReset, e.guest.Entry == committed.Entry && !isRedone && !e.isFormatted(r.originals.version(committed), now):
		return e.guest.File
	case e.flags&protocol.FlagCommitted == 0 && e.guest.Size > 0 && e.guest.ID != shared.ID && repo.has(e.guest.ID):
		// A fix may happen to restore an old version. It is no stale copy if the guest never had that, and a checkout would stage it.
		if wasSent, isOlder := r.olderVersions(repo)[filetree.File{Path: path, Entry: e.guest.Entry}]; isOlder && (wasSent || e.flags&protocol.FlagStaged != 0) {
			return e.guest.File
		}
	}
	v := now
	if committed.Entry != shared.Entry {
		v = r.lessLackingEdits(e, v)
	}
	// A stash or a commit can bring back an edit that the host has since discarded.
	for _, edit := range r.editsBehind(now) {
		from, to := edit.from, edit.to
		if with, clean := merged(from, v, to); clean && edit.who == byHost && !to.IsZero() && to.Entry != committed.Entry && e.guest.holds(from, to) {
			v = with
		}
	}
	if v.Entry == shared.Entry {
		return shared
	}
	r.originals.keepText(v)
	v.Stamp = 0
	return v.File
}

// mayBeMeant reports whether there is no sign that git has written the guest's file.
func (r *review) mayBeMeant(e evidence) bool {
	repo := r.repoOf(e.guest.Path)
	return e.guest.IsFile() && e.checkout.IsZero() && e.flags&protocol.FlagApplied == 0 && repo.stands == r.baseOf(repo) && repo.filterOf(e.guest.Path) == "" &&
		(e.flags&protocol.FlagStaged == 0 || len(r.trailOf(e.guest.Path)) > 0)
}

// isFormatted reports whether a formatter, rather than git, may have restored what
// the user had only spaced differently.
func (e evidence) isFormatted(older, now version) bool {
	return e.checkout.IsZero() && older.differsOnlyInSpace(now)
}

// lacks reports whether the guest's file was made from one without the change from older to now.
func (e evidence) lacks(older, now version) bool {
	if older.Entry == now.Entry || e.isFormatted(older, now) {
		return false
	}
	checkout := e.checkout
	checkout.Mode = e.guest.Mode
	return e.guest.Entry == older.Entry || older.isText && older.ID != now.ID && slices.ContainsFunc([]version{e.guest, checkout}, func(v version) bool {
		return v.isText && (v.ID == older.ID || v.holds(now, older))
	})
}

// lessLackingEdits returns the baseline's version without those of the host's
// uncommitted edits that the guest's file shows no trace of.
func (r *review) lessLackingEdits(e evidence, v version) version {
	// Several edits to one line can be missed only together, so each run is tried, longest first.
	for edits := r.editsBehind(v); len(edits) > 0; {
		runs := v.lessEach(edits)
		length := len(edits)
		for length > 0 && !e.lacks(runs[length], v) {
			length--
		}
		if length == 0 && e.lacks(edits[0].from, edits[0].to) {
			length = 1
		}
		v, edits = runs[length], edits[max(length, 1):]
	}
	return v
}

// wasApplied reports whether a trail has f as a version that came from the guest.
func wasApplied(trail []filetree.File, f filetree.File) bool {
	for i := 1; i < len(trail); i++ {
		if trail[i-1].Stamp == byGuest && trail[i].Entry == f.Entry {
			return true
		}
	}
	return false
}

// olderVersions returns the files that the newest commits up to the guest's base
// have replaced, and whether each was still there when the guest got its first copy.
func (s *session) olderVersions(r *hostRepo) map[filetree.File]bool {
	if r.older != nil {
		return r.older
	}
	r.older = map[filetree.File]bool{}
	first, isSinceFirst := git.IDOrZero(s.Bases[r.Path].First), true
	for id, depth := r.stands, 0; r.has(id) && depth < protocol.HistoryDepth; depth++ {
		c, err := r.store().Commit(id)
		if err != nil || len(c.Parents) == 0 {
			break
		}
		isSinceFirst = isSinceFirst && !r.contains(first, id)
		changes, _ := r.changes(c.Parents[0], id)
		for _, change := range changes {
			key := filetree.File{Path: change.Path, Entry: change.Old}
			r.older[key] = r.older[key] || isSinceFirst
		}
		id = c.Parents[0]
	}
	return r.older
}
