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
	// checkout is what git in the guest last wrote to the path, if it wrote after the host did.
	checkout version
	host     filetree.Stat
	flags    uint64
	// isMoved says that the guest has deleted the file, and has its content at a new path.
	isMoved bool
}

// classify sorts the files that differ from the baseline into the guest's own work, refused
// changes, and older versions.
func (r *review) classify(ctx context.Context, files []filetree.File) error {
	rules := r.hideRulesFor(r.found)
	var cases []evidence
	var wanted, arrived []filetree.File
	added := map[git.ID]bool{}
	for _, repo := range r.repos {
		repo.expectLookups(repo.guestBase, len(files))
	}
	for _, f := range files {
		// git may have undone the user's rename.
		if repo := r.repoOf(f.Path); f.Size > 0 && !filetree.Contains(r.files, f.Path) && repo != nil && repo.entryAt(repo.guestBase, f.Path).ID != f.ID {
			added[f.ID] = true
		}
	}
	for _, f := range files {
		e := evidence{guest: version{File: f}, flags: f.Stamp}
		e.guest.Stamp = 0
		c := Change{Path: f.Path, base: filetree.Find(r.files, f.Path), guest: f}
		e.isMoved = f.IsZero() && added[c.base.ID]
		switch unconfirmed := filetree.Find(r.sending, f.Path); {
		case f.Entry == c.base.Entry:
			continue
		case filetree.Contains(r.sending, f.Path) && f.Entry == unconfirmed.Entry:
			arrived = append(arrived, unconfirmed) // an interrupted sync delivered it
			continue
		case r.isOutput && r.refusesOutput(c, rules), !r.isOutput && (rules.Forbids(f.Path) || c.isUnsafe(r.host)):
			r.Refused = append(r.Refused, f.Path)
			continue
		}
		var err error
		if e.host, err = r.hostFile(f.Path); err != nil {
			return err
		}
		if cases = append(cases, e); r.needsText(e) {
			if repo := r.repoOf(f.Path); repo != nil && repo.guestHead.Present && len(r.logOf(f.Path)) > 0 {
				wanted = append(wanted, filetree.File{Path: repo.Path + ".git/" + protocol.CheckoutRecord(repo.GitPath(f.Path))})
			}
			wanted = append(wanted, f)
		}
	}
	r.confirmSent(arrived)
	// decideUpTo classifies the files before path, which need no content from the guest.
	decideUpTo := func(path string) {
		for ; len(cases) > 0 && cases[0].guest.Path != path; cases = cases[1:] {
			r.classifyFile(cases[0])
		}
	}
	var checkout version
	err := r.fetch(ctx, wanted, wire.FetchRequest{}, func(f filetree.Stat, content func(io.Writer) error) error {
		v, err := readVersion(f, content, filetree.MaxText)
		if err != nil && !errors.Is(err, errChangedDuringRead) {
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
		r.classifyFile(cases[0])
		cases = cases[1:]
		return nil
	})
	if err == nil {
		decideUpTo("")
	}
	return err
}

// confirmSent records that files which an interrupted sync was sending did arrive.
func (b *baseline) confirmSent(arrived []filetree.File) {
	if len(arrived) > 0 {
		b.markShared(arrived, byHost)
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
		return s.texts.version(f.File)
	}
	data, err := s.host.Read(f.File)
	return version{f.File, data, err == nil && isText(data) && git.BlobID(data) == f.ID}
}

func (r *review) needsText(e evidence) bool {
	path := e.guest.Path
	shared, repo := filetree.Find(r.files, path), r.repoOf(path)
	return e.guest.IsFile() && e.guest.Size <= filetree.MaxText && (r.visit != nil || e.flags&protocol.FlagUnmerged != 0 ||
		filetree.Contains(r.sending, path) ||
		slices.ContainsFunc(r.logOf(path), filetree.File.IsFile) ||
		e.host.IsFile() && e.host.Entry != e.guest.Entry && !shared.IsZero() && (e.host.Entry != shared.Entry || repo != nil && repo.guestBase != r.baseOf(repo)))
}

func (r *review) classifyFile(e evidence) {
	path := e.guest.Path
	shared := filetree.Find(r.files, path)
	if unconfirmed := filetree.Find(r.sending, path); filetree.Contains(r.sending, path) && e.guest.includes(r.texts.version(shared), r.texts.version(unconfirmed)) {
		r.confirmSent([]filetree.File{unconfirmed}) // an interrupted sync delivered it, and the guest has edited it since
		shared = unconfirmed
	}
	if e.guest.Entry == shared.Entry {
		return
	}
	c := Change{Path: path, Kind: Modified, base: r.ancestor(e, shared), guest: e.guest.File}
	c.mayBeIntended = c.base.Entry != shared.Entry && r.hasNoSignOfGit(e)
	// The guest cannot hold a stale copy of a version that it has never had.
	isIntended := c.mayBeIntended && r.EditedBeforeCopy[keyOf(path)] && len(sinceBase(r.logOf(path))) == 1
	if isIntended || (c.isStale() || c.mayBeIntended) && filetree.HasPath(r.named, path) {
		c.base, c.mayBeIntended = shared, false
	}
	if c.mayBeIntended && !c.isStale() {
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
		v, clean := merge3(r.texts.version(c.base), r.hostVersion(e.host), e.guest)
		c.isAgreed, c.conflicts = clean && v.Entry == e.host.Entry, !clean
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

// ancestor returns the version that the guest's file was made from. That is the baseline's
// version, unless git in the guest or a stale copy has restored an older one.
func (r *review) ancestor(e evidence, shared filetree.File) filetree.File {
	path := e.guest.Path
	repo := r.repoOf(path)
	if repo == nil || r.Histories[repo.Path] == "" || repo.unsupported != "" {
		return shared // without history, git cannot restore an older version
	}
	committed, log := r.fileAt(repo, repo.guestBase, path), r.logOf(path)
	appliedOn := r.baseOf(repo)
	if id, ok := r.AppliedOn[keyOf(path)]; ok {
		appliedOn = git.IDOrZero(id)
	}
	isNewRepo := repo.guestBase.IsZero() && !e.guest.IsZero() // as after `git init`
	if repo.guestBase != appliedOn && !isNewRepo && committed.Entry != shared.Entry && repo.entryAt(appliedOn, path) != repo.entryAt(repo.guestBase, path) && !wasApplied(log, committed) {
		return committed // the guest is based on another commit
	}
	now := r.texts.version(shared)
	wasReset := e.flags&protocol.FlagApplied != 0 && slices.ContainsFunc(sinceBase(log), func(step filetree.File) bool { return step.Stamp == byGuest })
	// The guest may have committed a deliberate revert of its own work.
	isRedone := e.flags&protocol.FlagCommitted != 0 && r.isFromGuest(path) && r.withoutHostEdits(now, r.texts.version(committed)).Entry == now.Entry
	switch {
	case e.isMoved:
		return shared
	case wasReset, e.guest.Entry == committed.Entry && !isRedone && !e.isFormatted(r.texts.version(committed), now):
		return e.guest.File
	case e.flags&protocol.FlagCommitted == 0 && e.guest.Size > 0 && e.guest.ID != shared.ID && repo.has(e.guest.ID):
		// A real fix may happen to equal an old version. It counts as a revert only if the guest
		// once had that version, or has it staged, as after a checkout.
		if wasSent, isOlder := r.olderVersions(repo)[filetree.File{Path: path, Entry: e.guest.Entry}]; isOlder && (wasSent || e.flags&protocol.FlagStaged != 0) {
			return e.guest.File
		}
	}
	v := now
	if committed.Entry != shared.Entry {
		v = r.withoutMissingEdits(e, v)
	}
	// A stash or a commit can bring back an edit that the host has since discarded.
	for _, edit := range r.hostEdits(now) {
		from, to := edit.from, edit.to
		if with, clean := merge3(from, v, to); clean && edit.who == byHost && !to.IsZero() && to.Entry != committed.Entry && e.guest.includes(from, to) {
			v = with
		}
	}
	if v.Entry == shared.Entry {
		return shared
	}
	r.texts.keepText(v)
	v.Stamp = 0
	return v.File
}

// hasNoSignOfGit reports whether nothing shows that git wrote the guest's file.
func (r *review) hasNoSignOfGit(e evidence) bool {
	repo := r.repoOf(e.guest.Path)
	return e.guest.IsFile() && e.checkout.IsZero() && e.flags&protocol.FlagApplied == 0 && repo.guestBase == r.baseOf(repo) && repo.filterOf(e.guest.Path) == "" &&
		(e.flags&protocol.FlagStaged == 0 || len(r.logOf(e.guest.Path)) > 0)
}

// isFormatted reports whether the user's edit changed only white space, so that a formatter
// rather than git may have undone it.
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
		return v.isText && (v.ID == older.ID || v.includes(now, older))
	})
}

// withoutMissingEdits returns v, the baseline's version, without the host's uncommitted edits
// that the guest's file lacks.
func (r *review) withoutMissingEdits(e evidence, v version) version {
	// Several edits to one line can only be detected together, so try each run of edits,
	// longest first.
	for edits := r.hostEdits(v); len(edits) > 0; {
		runs := v.withoutEach(edits)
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

// wasApplied reports whether a version log records f as coming from the guest.
func wasApplied(log []filetree.File, f filetree.File) bool {
	for i := 1; i < len(log); i++ {
		if log[i-1].Stamp == byGuest && log[i].Entry == f.Entry {
			return true
		}
	}
	return false
}

// olderVersions returns the file versions that the last HistoryDepth commits up to the guest's
// base have replaced. The value is true if the version was replaced after the guest's first
// copy.
func (s *session) olderVersions(r *hostRepo) map[filetree.File]bool {
	if r.older != nil {
		return r.older
	}
	r.older = map[filetree.File]bool{}
	first, isSinceFirst := git.IDOrZero(s.Bases[r.Path].First), true
	for id, depth := r.guestBase, 0; r.has(id) && depth < protocol.HistoryDepth; depth++ {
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
