package workspace

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// push is the host's side of one call of wire.Push:
//
//	host:  the paths of the edits; the paths of git's files
//	guest: what it has at the first; whether it has the second
//	host:  each file to replace or delete, with its time and content; an empty path
//	guest: the paths that had changed again
type push struct {
	*Workspace
	*baseline
	host      *tree
	originals *originals
	edits     []edit
	histories []*history

	held map[string]bool
	// torn has what changed on the host while it was being sent.
	torn     map[string]bool
	warnings []string
}

func (p *push) run(ctx context.Context) error {
	request := wire.PushRequest{Volatile: p.Volatile}
	var paths, gitPaths []file
	for _, e := range p.edits {
		paths = append(paths, file{path: e.base.path})
	}
	for _, h := range p.histories {
		if err := h.gather(); err != nil {
			return err
		}
		if h.obstacle != "" {
			p.warnings = append(p.warnings, fmt.Sprintf("the history of %s stays out, since %s", h.repo.Top, h.obstacle))
			continue
		}
		request.Repos = append(request.Repos, h.repo.path)
		gitPaths = append(gitPaths, h.paths()...)
	}
	p.held, p.torn = map[string]bool{}, map[string]bool{}
	reply, err := converse(ctx, p.Workspace, wire.Push, request, func(l *line) error {
		writeList(l.out, paths)
		if err := l.sendList(gitPaths); err != nil {
			return err
		}
		has, err := readAnswers(l, paths)
		if err != nil {
			return err
		}
		hasGit, err := readAnswers(l, gitPaths)
		if err != nil {
			return err
		}
		return p.send(l, has, hasGit)
	})
	if reply.Problem != "" {
		p.warnings = append(p.warnings, fmt.Sprintf("git in the sandbox does not follow your commits: %.300s", reply.Problem))
	}
	return err
}

func readAnswers(l *line, asked []file) ([]file, error) {
	answers, err := readList(l.in, len(asked))
	if err == nil && !slices.EqualFunc(answers, asked, func(a, b file) bool { return a.path == b.path }) {
		err = errMalformed
	}
	return answers, err
}

func (p *push) send(l *line, has, hasGit []file) error {
	isFirst := len(p.files) == 0
	wanted := p.decide(has)
	// From here on a kill leaves these in doubt, until the guest is asked again.
	if len(wanted) > 0 {
		if err := p.save(p.baseline); err != nil {
			return err
		}
	}
	for _, f := range wanted {
		// A later change gets the guest's present time, or make would miss it.
		if !isFirst {
			f.mtime = 0
		}
		if err := p.sendFile(l, f); err != nil {
			return err
		}
	}
	slices.SortFunc(hasGit, byPath)
	for _, h := range p.histories {
		whole, err := h.send(l, hasGit)
		if err != nil {
			return err
		}
		if whole {
			p.Histories[h.repo.path] = h.fingerprint
		} else {
			p.torn[h.inGuest("")] = true
		}
	}
	if err := sendHeader(l, stat{}); err != nil {
		return err
	}
	if err := l.out.Flush(); err != nil {
		return err
	}
	failed, err := readList(l.in, len(wanted))
	if err != nil {
		return err
	}
	for _, f := range failed {
		if p.wasSending(f.path) {
			p.held[f.path] = true
		}
	}
	p.settle(slices.DeleteFunc(p.sending, func(f file) bool { return p.held[f.path] || p.torn[f.path] }))
	p.sending = nil
	return nil
}

// decide returns the edits that would overwrite nothing of the guest's.
func (p *push) decide(has []file) (wanted []stat) {
	var settled, sending []file
	for i, e := range p.edits {
		if doubtful := find(p.sending, e.base.path); p.wasSending(e.base.path) && has[i].Entry == doubtful.Entry {
			e.base = doubtful
		}
		switch has[i].Entry {
		case e.host.Entry:
			settled = append(settled, e.host.file)
		case e.base.Entry:
			wanted, sending = append(wanted, e.host.stat), append(sending, e.host.file)
			if p.wasSending(e.base.path) {
				settled = append(settled, e.base)
			}
		default:
			if e.host.Entry != e.base.Entry {
				p.held[e.base.path] = true
			}
		}
	}
	p.settle(settled)
	p.sending = sending
	return wanted
}

func sendHeader(l *line, f stat) error {
	_, err := l.out.Write(binary.LittleEndian.AppendUint64(appendRecord(l.out.AvailableBuffer(), f.file), uint64(f.mtime)))
	return err
}

// sendFile makes sure that what arrives is the version that was examined.
func (p *push) sendFile(l *line, f stat) error {
	if f.IsZero() {
		return sendHeader(l, f)
	}
	r, err := p.host.content(f.file)
	if isFleeting(err) {
		p.torn[f.path] = true
		return nil
	} else if err != nil {
		return err
	}
	defer r.Close()
	if err := sendHeader(l, f); err != nil {
		return err
	}
	sum, whole := git.BlobHash(f.size), false
	err = l.sendContent(io.TeeReader(r, sum), f.size, func() bool {
		whole = git.ID(sum.Sum(nil)) == f.ID
		return whole
	})
	if !whole {
		p.torn[f.path] = true
	}
	return err
}
