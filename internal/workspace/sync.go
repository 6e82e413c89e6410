package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Synced is the outcome of Sync.
type Synced struct {
	Report
	// Before is the last sync's report, so that only news need be told.
	Before Report
	// Warnings say what could not be sent, although a command can go ahead.
	Warnings []string
	// Sent counts the files that were replaced or deleted.
	Sent int
	// Discarded are applied files that the host has taken back, and that the guest has now lost too.
	Discarded []string
}

// edit is a path at which the host's file is not the baseline's, or may not be.
type edit struct {
	base filetree.File
	host filetree.ListedFile
	// secret is set if reading it has shown that it must stay out.
	secret hide.Reason
	// put, if set, is sent in place of the host's file, and only over the version over.
	put  *filetree.File
	over git.Entry
	// open, if set, reads what is sent. Else that is in the project, or among the originals.
	open func() (io.ReadCloser, error)
}

// Sync sends the guest what has changed on the host, where both stand on the same
// commit or the guest can follow. If nothing has changed, it does not call the guest.
func (w *Workspace) Sync(ctx context.Context) (s Synced, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return s, err
	}
	defer lock.Close()
	s.Before, _ = w.LastReport() // it is about to be replaced
	return s, w.sync(ctx, &s, false)
}

// sync is for a caller who has the lock. isSync is for `sandbox sync`.
func (w *Workspace) sync(ctx context.Context, out *Synced, isSync bool) error {
	// A file that was written to while it was sent gets another chance or two.
	var torn []string
	for range 3 {
		s, err := w.open(ctx, nil)
		if err != nil {
			return err
		}
		torn, err = s.syncOnce(ctx, out, isSync)
		if s.close(); err != nil {
			return err
		} else if len(torn) == 0 {
			break
		}
	}
	for _, path := range torn {
		out.Warnings = append(out.Warnings, path+" keeps changing, so the sandbox does not have its latest version")
	}
	if last, _ := w.LastReport(); !reflect.DeepEqual(out.Report, last) {
		_ = durable.WriteJSON(w.stateFile(reportName), storedReport{reportVersion, out.Report}) // a full disk must not stop a command
	}
	return nil
}

func (s *session) syncOnce(ctx context.Context, out *Synced, isSync bool) (torn []string, err error) {
	if s.unkept != nil {
		out.Warnings = append(out.Warnings, fmt.Sprintf("what git ignores now is not remembered: %v", s.unkept))
	}
	before := s.digest()
	if err := s.plot(ctx, isSync); err != nil {
		return nil, err
	}
	out.Report = Report{Files: len(s.found.Files), Hidden: append([]hide.Path{}, s.found.Hidden...), Held: []string{}}
	p := s.newPush()
	restamped, err := p.findEdits(ctx, &out.Report)
	if err != nil {
		return nil, err
	}
	for _, r := range s.repos {
		if h := s.historyOf(r); r.Prefix == "" && h.fingerprint != s.Histories[r.Path] && (r.apart != Enclosed || s.Histories[r.Path] != "") {
			p.histories[r] = h
		}
	}
	isNews := len(p.edits)+len(p.histories) > 0 || slices.ContainsFunc(s.repos, func(r *hostRepo) bool { return r.move != nil })
	if isNews {
		if err := p.run(ctx); err != nil {
			return nil, err
		}
	}
	p.takeStands()
	if len(p.clashing) > 0 {
		if err := p.mergeIn(ctx); err != nil {
			return nil, err
		}
		p.takeStands()
	}
	p.describe(out)
	// A first copy has given git no time.
	if s.Version != 0 {
		if out.Lacking, err = s.findLacking(ctx); err != nil {
			return nil, err
		}
		out.Lacking = slices.DeleteFunc(out.Lacking, func(path string) bool { return p.held[path] != nil })
	}
	switch {
	case len(p.torn) > 0, s.Version != baselineVersion, isNews && p.hasSettled, s.digest() != before:
		if err := s.save(s.baseline); err != nil {
			return nil, err
		}
		s.originals.prune(s.baseline)
	case restamped:
		_ = s.save(s.baseline) // which only spares the next sync some reading
	}
	return slices.Sorted(maps.Keys(p.torn)), nil
}

// digest changes with all of a baseline but its files.
func (b *baseline) digest() string {
	return fmt.Sprint(b.Histories, b.Bases, b.Clashes, b.Glanced, len(b.sending), len(b.trail))
}

// findEdits reports whether it has recorded new stamps of files that are unchanged.
func (p *push) findEdits(ctx context.Context, report *Report) (bool, error) {
	hidden := filetree.HiddenScope(p.found.Hidden)
	// Hiding a file takes it back even from a guest that stays behind.
	suspects := slices.DeleteFunc(p.suspects(), func(e edit) bool {
		r := p.repoOf(e.base.Path)
		return r != nil && r.apart != "" && (!e.host.IsZero() || !hidden.Covers(e.base.Path))
	})
	if err := p.examine(ctx, suspects); err != nil {
		return false, err
	}
	var restamped []filetree.File
	for _, e := range suspects {
		if e.secret != "" {
			report.Files, report.Hidden = report.Files-1, append(report.Hidden, hide.Path{Path: e.host.Path, Reason: e.secret})
		}
		switch {
		case e.secret != "" && filetree.Contains(p.applied, e.base.Path):
		case e.host.Entry != e.base.Entry || filetree.Contains(p.sending, e.base.Path):
			p.edits = append(p.edits, e)
		case e.host.Stamp != e.base.Stamp:
			restamped = append(restamped, e.host.File)
		}
	}
	slices.SortFunc(report.Hidden, func(a, b hide.Path) int { return strings.Compare(a.Path, b.Path) })
	p.settle(restamped, byHost)
	return len(restamped) > 0, nil
}

// takeStands gives the host's commit as their base to the repositories that have reached it.
func (p *push) takeStands() {
	for _, r := range p.repos {
		b, hasBase := p.Bases[r.Path]
		isBehind := !hasBase || b.Commit != git.HexOrEmpty(r.commit) || b.Head != r.head || b.Witness != ""
		if r.exotic == "" && r.apart == "" && !p.unmoved[r] && (isBehind || p.stood[r]) {
			p.stand(r, r.commit)
			p.stood[r] = true
		}
	}
}

// describe completes the report.
func (p *push) describe(out *Synced) {
	out.Discarded = append(out.Discarded, slices.DeleteFunc(p.discarded, func(path string) bool { return p.held[path] != nil })...)
	out.Sent, out.Warnings = out.Sent+p.sent, append(out.Warnings, p.warnings...)
	for _, r := range p.repos {
		if r.apart != "" && r.apart != Enclosed {
			out.Apart = append(out.Apart, r.describeApart())
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.held)) {
		_, isListed := p.listed(path)
		// A file that is merely no longer shared stays as the guest has changed it.
		if there, _ := p.host.Stat(path); p.held[path] == filetree.ErrBusy { //nolint:errorlint // it is never wrapped
			out.Open = append(out.Open, path)
		} else if isListed || there.IsZero() {
			out.Held = append(out.Held, path)
		}
	}
	maps.DeleteFunc(p.Clashes, func(key pathKey, _ string) bool {
		r := p.repoOf(string(key.String))
		return p.held[string(key.String)] == nil && (r == nil || r.apart == "")
	})
}

// suspects returns, in order, all but the files that are known to be unchanged.
// What is no longer listed counts as deleted, so hiding a file takes it back.
func (s *session) suspects() (edits []edit) {
	bounds := s.hideRules()
	for files, bases, sending := s.found.Files, s.files, s.sending; len(files)+len(bases)+len(sending) > 0; {
		path := ""
		if len(files) > 0 {
			path = files[0].Path
		}
		for _, list := range [...][]filetree.File{bases, sending} {
			if len(list) > 0 && (path == "" || list[0].Path < path) {
				path = list[0].Path
			}
		}
		e := edit{base: filetree.File{Path: path}, host: filetree.ListedFile{Stat: filetree.Stat{File: filetree.File{Path: path}}}}
		if len(files) > 0 && files[0].Path == path {
			e.host, files = files[0], files[1:]
		}
		if len(bases) > 0 && bases[0].Path == path {
			e.base, bases = bases[0], bases[1:]
		}
		switch {
		case len(sending) > 0 && sending[0].Path == path:
			sending = sending[1:]
		case e.host.Stamp != 0 && e.host.Stamp == e.base.Stamp:
			continue
		case e.host.IsZero() && filetree.Contains(s.applied, path) && !bounds.Forbids(path):
			if there, _ := s.host.Stat(path); !there.IsZero() {
				continue
			}
		}
		edits = append(edits, e)
	}
	return edits
}

// examine reads the host's side of the edits.
func (s *session) examine(ctx context.Context, edits []edit) error {
	var group errgroup.Group
	for share := range slices.Chunk(edits, len(edits)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			t, err := filetree.Open(s.Dir)
			if err != nil {
				return err
			}
			defer t.Close()
			for i := 0; i < len(share) && err == nil && ctx.Err() == nil; i++ {
				err = share[i].examine(t, s.originals)
			}
			return errors.Join(err, context.Cause(ctx))
		})
	}
	return group.Wait()
}

func (e *edit) examine(t *filetree.Tree, o *originals) (err error) {
	var data []byte
	switch {
	case e.host.IsZero(), e.host.Encrypted:
		return nil
	case e.host.Size > filetree.MaxText:
		err = t.Hash(&e.host.Stat)
	default:
		data, err = t.Read(e.host.File)
		e.host.ID = git.BlobID(data)
	}
	if err == nil && !e.host.Exempt {
		e.secret, err = t.FindSecret(e.host.File, data)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		e.secret = hide.Unreadable
	case filetree.IsRace(err):
		e.host.File, e.secret = e.base, "" // until the next sync
		return nil
	case err != nil:
		return err
	case e.secret == "" && data != nil && e.host.ID != e.base.ID:
		o.keep(e.host.ID, data)
	}
	if e.secret != "" {
		e.host.File = filetree.File{Path: e.host.Path}
	}
	return nil
}
