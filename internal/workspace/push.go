package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// push is the host's side of calls of wire.Push:
//
//	host:  the paths of the edits
//	guest: what it has at those; a RepoStatus for each repository
//	host:  each file to replace or delete, with its content; an empty path; a RepoUpdate for each repository
//	guest: the paths that it could not replace after all
type push struct {
	*session
	edits     []edit
	histories map[*hostRepo]*history
	// ignoresBase sends the edits whichever commit the guest is based on.
	ignoresBase bool

	// held has why each edit was not sent.
	held map[string]error
	// conflicting are the held edits that may merge. Each has the guest's version in over.
	conflicting []edit
	// raced has the paths that changed on the host while they were being sent.
	raced map[string]bool
	// unmoved has the repositories whose move failed, and advanced those that got a new base.
	unmoved, advanced map[*hostRepo]bool
	warnings          []string
	discarded         []string
	sent              int
	hasSettled        bool
}

var errBothChanged = errors.New("both sides have changed it")

func (s *session) newPush() *push {
	return &push{
		session: s, histories: map[*hostRepo]*history{}, held: map[string]error{}, raced: map[string]bool{},
		unmoved: map[*hostRepo]bool{}, advanced: map[*hostRepo]bool{},
	}
}

func (p *push) run(ctx context.Context) error {
	request := wire.PushRequest{Volatile: p.Volatile, KeepInodes: p.KeepsInodes}
	var paths []filetree.File
	isEdited := map[*hostRepo]bool{}
	for _, e := range p.edits {
		paths, isEdited[p.repoOf(e.base.Path)] = append(paths, filetree.File{Path: e.base.Path}), true
	}
	for r, h := range p.histories {
		if r.unsupported != "" {
			p.leaveOutHistory(h, "it "+r.unsupported)
		}
	}
	repos := slices.DeleteFunc(p.sharedRepos(), func(r *hostRepo) bool { return !isEdited[r] && p.histories[r] == nil && r.move == nil })
	for _, r := range repos {
		q := p.query(r)
		q.History = p.histories[r] != nil
		request.Repos = append(request.Repos, q)
	}
	reply, err := callGuest(ctx, p.Workspace, wire.Push, request, func(l *protocol.Conn) error {
		if err := l.SendList(paths); err != nil {
			return err
		}
		has, err := filetree.ReadList(l.In, len(paths))
		answers := make([]protocol.RepoStatus, len(repos))
		if err == nil && len(repos) > 0 {
			err = protocol.ReceiveJSON(l, &answers)
		}
		if err != nil {
			return err
		}
		if len(answers) != len(repos) || !slices.Equal(filetree.Paths(has), filetree.Paths(paths)) {
			return filetree.ErrMalformed
		}
		return p.send(ctx, l, has, repos, answers)
	})
	for i, r := range repos {
		if i < len(reply.Problems) && reply.Problems[i] != "" {
			p.warnings = append(p.warnings, fmt.Sprintf("git in the sandbox does not follow your commits: %.300s", reply.Problems[i]))
			p.unmoved[r] = r.move != nil
		}
		if r.move != nil && !p.unmoved[r] {
			r.guestBase = r.commit
		}
		r.move = nil
	}
	clear(p.histories)
	return err
}

func (p *push) leaveOutHistory(h *history, why string) {
	p.warnings = append(p.warnings, fmt.Sprintf("the history of %s stays out, since %s", h.repo.Top, why))
	p.Histories[h.repo.Path] = h.fingerprint
}

// recheckHead blocks a repository if the guest's HEAD has moved since the survey.
func (p *push) recheckHead(r *hostRepo, now wire.HeadState) {
	r.guestHead = now
	switch {
	case p.ignoresBase, r.blocked != "", !now.Present:
		return
	case now.Busy:
		r.syncPlan = syncPlan{blocked: Midway}
	case r.move != nil && now.Commit != r.move.From:
		r.syncPlan = syncPlan{blocked: OwnWork}
	case r.move == nil:
		if p.findGuestBase(r, false); r.guestBase != r.commit {
			r.blocked = Moved
		}
	}
}

func (p *push) send(ctx context.Context, l *protocol.Conn, has []filetree.File, repos []*hostRepo, answers []protocol.RepoStatus) error {
	for i, r := range repos {
		p.recheckHead(r, answers[i].HeadState)
	}
	p.blockNested()
	isFirst := len(p.files) == 0
	if p.OverInstall && p.Version == 0 {
		p.replaceInstalled(has)
	}
	wanted, unconfirmedFiles := p.selectEdits(has)
	// Save the sending list first. After a kill, these files stay unconfirmed until the guest
	// is asked again.
	if len(wanted) > 0 {
		if err := p.save(p.baseline); err != nil {
			return err
		}
	}
	for _, e := range wanted {
		// After the first copy, files get the guest's current time, so that make sees the
		// change.
		if !isFirst || p.OverInstall {
			e.host.Mtime = 0
		}
		if err := p.sendFile(l, e); err != nil {
			return err
		}
	}
	updates := make([]protocol.RepoUpdate, len(repos))
	for i, r := range repos {
		err := p.sendHistory(ctx, l, r, answers[i].Inventory)
		if err == nil {
			updates[i], err = p.updateFor(r, wanted, isFirst)
		}
		if err != nil {
			return err
		}
	}
	err := l.SendHeader(filetree.Stat{})
	if err == nil && len(updates) > 0 {
		err = protocol.SendJSON(l, updates)
	}
	if err := errors.Join(err, l.Out.Flush()); err != nil {
		return err
	}
	failed, err := filetree.ReadList(l.In, len(wanted))
	if err != nil {
		return err
	}
	for _, f := range failed {
		if filetree.Contains(p.sending, f.Path) {
			if p.held[f.Path] = errBothChanged; f.Stamp == protocol.FlagBusy {
				p.held[f.Path] = filetree.ErrBusy
			}
		}
	}
	arrived := slices.DeleteFunc(p.sending, func(f filetree.File) bool {
		return p.held[f.Path] != nil || p.raced[f.Path] || filetree.Contains(unconfirmedFiles, f.Path)
	})
	p.markShared(arrived, byHost)
	p.sending, p.sent, p.hasSettled = unconfirmedFiles, p.sent+len(arrived), p.hasSettled || len(wanted) > 0
	return nil
}

func (p *push) sendHistory(ctx context.Context, l *protocol.Conn, r *hostRepo, has protocol.Inventory) error {
	h := p.histories[r]
	if h == nil {
		return nil
	}
	switch whole, err := h.send(ctx, l, has, p.Lock+".scratch"); {
	case errors.Is(err, errTooLarge), errors.Is(err, errNoHistory):
		p.leaveOutHistory(h, err.Error())
	case err != nil:
		return err
	case whole:
		p.Histories[r.Path] = h.fingerprint
		return nil
	default:
		p.raced[h.inGuest("")] = true
	}
	p.unmoved[r], r.move = r.move != nil, nil
	return nil
}

// selectEdits returns the edits that overwrite none of the guest's work, and the files of an
// interrupted sync that are still unconfirmed.
func (p *push) selectEdits(has []filetree.File) (wanted []edit, unconfirmedFiles []filetree.File) {
	var arrived, settled, sending []filetree.File
	for i, e := range p.edits {
		if unconfirmed := filetree.Find(p.sending, e.base.Path); filetree.Contains(p.sending, e.base.Path) && has[i].Entry == unconfirmed.Entry {
			arrived, p.edits[i].base = append(arrived, unconfirmed), unconfirmed
		}
	}
	p.confirmSent(arrived)
	hidden, decided := filetree.HiddenScope(p.found.Hidden), map[string]bool{}
	for i, e := range p.edits {
		path, r := e.base.Path, p.repoOf(e.base.Path)
		put, over := e.host.Entry, e.base.Entry
		if e.put != nil {
			put, over = e.put.Entry, e.over
		}
		switch {
		case r != nil && r.blocked != "" && !p.ignoresBase && (!e.host.IsZero() || !hidden.Covers(path)):
			continue
		case has[i].Entry == put:
			// A guest's change that the host happens to have too stays the guest's until it is
			// applied or committed. Otherwise, discarding it on the host would destroy it.
			if put == over || e.put != nil || put.IsZero() || p.Version == 0 || r != nil && r.entryAt(r.commit, path) == put {
				settled = append(settled, e.host.File)
			}
		case has[i].Entry == over:
			wanted, sending = append(wanted, e), append(sending, e.host.File)
			if log := p.logOf(path); p.isFromGuest(path) && !p.ignoresBase && e.host.Entry == log[len(log)-1].Entry {
				p.discarded = append(p.discarded, path)
			}
		default:
			if e.host.Entry != e.base.Entry || e.put != nil {
				p.held[path] = errBothChanged
			}
			if e.over = has[i].Entry; e.put == nil && (filetree.Contains(p.sending, path) || p.Conflicts[keyOf(path)] != e.conflictKey()) {
				p.conflicting = append(p.conflicting, e)
			}
			continue
		}
		decided[path] = true
	}
	p.markShared(settled, byHost)
	p.hasSettled = p.hasSettled || len(arrived)+len(settled) > 0
	unconfirmedFiles = slices.DeleteFunc(p.sending, func(f filetree.File) bool { return decided[f.Path] })
	p.sending = slices.Concat(sending, unconfirmedFiles)
	slices.SortFunc(p.sending, filetree.ByPath)
	return wanted, unconfirmedFiles
}

// sendFile sends the version that was examined. If the file has changed since, it is marked as
// raced and the guest drops it.
func (p *push) sendFile(l *protocol.Conn, e edit) error {
	f := e.host.Stat
	if e.put != nil {
		f = filetree.Stat{File: *e.put}
	}
	if f.IsZero() {
		return l.SendHeader(f)
	}
	r, err := p.contentOf(e, f.File)
	if filetree.IsRace(err) {
		p.raced[f.Path] = true
		return nil
	} else if err != nil {
		return err
	}
	defer r.Close()
	if err := l.SendHeader(f); err != nil {
		return err
	}
	sum, whole := git.BlobHash(f.Size), false
	err = l.SendContent(io.TeeReader(r, sum), f.Size, func() bool {
		whole = git.ID(sum.Sum(nil)) == f.ID
		return whole
	})
	if !whole {
		p.raced[f.Path] = true
	}
	return err
}

func (p *push) contentOf(e edit, f filetree.File) (io.ReadCloser, error) {
	if e.open != nil {
		return e.open()
	}
	if !e.host.Encrypted && !p.ignoresBase && f.ID == e.host.ID {
		return p.host.Open(f)
	}
	if data, ok := p.texts.content(f.ID); ok {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return nil, fs.ErrNotExist
}
