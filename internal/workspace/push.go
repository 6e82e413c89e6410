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
//	guest: what it has at those; a repoAnswer for each repository
//	host:  each file to replace or delete, with its content; an empty path; an order for each repository
//	guest: the paths that it could not replace after all
type push struct {
	*session
	edits     []edit
	histories map[*hostRepo]*history
	// anywhere sends the edits whatever commit the guest stands on.
	anywhere bool

	// held has why each edit was not sent.
	held map[string]error
	// clashing are the held edits that may merge, each with the guest's version as over.
	clashing []edit
	// torn has what changed on the host while it was being sent.
	torn map[string]bool
	// unmoved has the repositories whose move failed, and stood those that have a new base.
	unmoved, stood map[*hostRepo]bool
	warnings       []string
	discarded      []string
	sent           int
	hasSettled     bool
}

var errBothChanged = errors.New("both sides have changed it")

func (s *session) newPush() *push {
	return &push{
		session: s, histories: map[*hostRepo]*history{}, held: map[string]error{}, torn: map[string]bool{},
		unmoved: map[*hostRepo]bool{}, stood: map[*hostRepo]bool{},
	}
}

func (p *push) run(ctx context.Context) error {
	request := wire.PushRequest{Volatile: p.Volatile}
	var paths []filetree.File
	isEdited := map[*hostRepo]bool{}
	for _, e := range p.edits {
		paths, isEdited[p.repoOf(e.base.Path)] = append(paths, filetree.File{Path: e.base.Path}), true
	}
	for r, h := range p.histories {
		if r.exotic != "" {
			p.leaveOutHistory(h, "it "+r.exotic)
		}
	}
	repos := slices.DeleteFunc(p.sharedRepos(), func(r *hostRepo) bool { return !isEdited[r] && p.histories[r] == nil && r.move == nil })
	for _, r := range repos {
		q := p.query(r)
		q.History = p.histories[r] != nil
		request.Repos = append(request.Repos, q)
	}
	reply, err := converse(ctx, p.Workspace, wire.Push, request, func(l *protocol.Conn) error {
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
			r.stands = r.commit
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

// checkStanding holds back the files of a repository in which the guest has moved since it was last asked.
func (p *push) checkStanding(r *hostRepo, now wire.Standing) {
	r.standing = now
	switch {
	case p.anywhere, r.apart != "", !now.Present:
		return
	case now.Busy:
		r.course = course{apart: Midway}
	case r.move != nil && now.Commit != r.move.From:
		r.course = course{apart: OwnWork}
	case r.move == nil:
		if p.locate(r, false); r.stands != r.commit {
			r.apart = Moved
		}
	}
}

func (p *push) send(ctx context.Context, l *protocol.Conn, has []filetree.File, repos []*hostRepo, answers []protocol.RepoStatus) error {
	for i, r := range repos {
		p.checkStanding(r, answers[i].Standing)
	}
	p.enclose()
	isFirst := len(p.files) == 0
	wanted, doubts := p.decide(has)
	// From here on a kill leaves these in doubt, until the guest is asked again.
	if len(wanted) > 0 {
		if err := p.save(p.baseline); err != nil {
			return err
		}
	}
	for _, e := range wanted {
		// A later change gets the guest's present time, or make would miss it.
		if !isFirst {
			e.host.Mtime = 0
		}
		if err := p.sendFile(l, e); err != nil {
			return err
		}
	}
	orders := make([]protocol.RepoUpdate, len(repos))
	for i, r := range repos {
		err := p.sendHistory(ctx, l, r, answers[i].Inventory)
		if err == nil {
			orders[i], err = p.orderFor(r, wanted, isFirst)
		}
		if err != nil {
			return err
		}
	}
	err := l.SendHeader(filetree.Stat{})
	if err == nil && len(orders) > 0 {
		err = protocol.SendJSON(l, orders)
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
		return p.held[f.Path] != nil || p.torn[f.Path] || filetree.Contains(doubts, f.Path)
	})
	p.settle(arrived, byHost)
	p.sending, p.sent, p.hasSettled = doubts, p.sent+len(arrived), p.hasSettled || len(wanted) > 0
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
		p.torn[h.inGuest("")] = true
	}
	p.unmoved[r], r.move = r.move != nil, nil
	return nil
}

// decide returns the edits that would overwrite nothing of the guest's, and the
// files of a killed sync that are still in doubt.
func (p *push) decide(has []filetree.File) (wanted []edit, doubts []filetree.File) {
	var arrived, settled, sending []filetree.File
	for i, e := range p.edits {
		if doubtful := filetree.Find(p.sending, e.base.Path); filetree.Contains(p.sending, e.base.Path) && has[i].Entry == doubtful.Entry {
			arrived, p.edits[i].base = append(arrived, doubtful), doubtful
		}
	}
	p.confirm(arrived)
	hidden, decided := filetree.HiddenScope(p.found.Hidden), map[string]bool{}
	for i, e := range p.edits {
		path, r := e.base.Path, p.repoOf(e.base.Path)
		put, over := e.host.Entry, e.base.Entry
		if e.put != nil {
			put, over = e.put.Entry, e.over
		}
		switch {
		case r != nil && r.apart != "" && !p.anywhere && (!e.host.IsZero() || !hidden.Covers(path)):
			continue
		case has[i].Entry == put:
			// A guest's change that the host happens to have too stays the guest's until it is
			// applied or committed, or else discarding it on the host would destroy it.
			if put == over || e.put != nil || put.IsZero() || p.Version == 0 || r != nil && r.entryAt(r.commit, path) == put {
				settled = append(settled, e.host.File)
			}
		case has[i].Entry == over:
			wanted, sending = append(wanted, e), append(sending, e.host.File)
			if trail := p.trailOf(path); p.isFromGuest(path) && !p.anywhere && e.host.Entry == trail[len(trail)-1].Entry {
				p.discarded = append(p.discarded, path)
			}
		default:
			if e.host.Entry != e.base.Entry || e.put != nil {
				p.held[path] = errBothChanged
			}
			if e.over = has[i].Entry; e.put == nil && (filetree.Contains(p.sending, path) || p.Clashes[keyOf(path)] != e.clash()) {
				p.clashing = append(p.clashing, e)
			}
			continue
		}
		decided[path] = true
	}
	p.settle(settled, byHost)
	p.hasSettled = p.hasSettled || len(arrived)+len(settled) > 0
	doubts = slices.DeleteFunc(p.sending, func(f filetree.File) bool { return decided[f.Path] })
	p.sending = slices.Concat(sending, doubts)
	slices.SortFunc(p.sending, filetree.ByPath)
	return wanted, doubts
}

// sendFile makes sure that what arrives is the version that was examined.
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
		p.torn[f.Path] = true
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
		p.torn[f.Path] = true
	}
	return err
}

func (p *push) contentOf(e edit, f filetree.File) (io.ReadCloser, error) {
	if e.open != nil {
		return e.open()
	}
	if !e.host.Encrypted && !p.anywhere && f.ID == e.host.ID {
		return p.host.Open(f)
	}
	if data, ok := p.originals.content(f.ID); ok {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return nil, fs.ErrNotExist
}
