package workspace

import (
	"context"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Synced is the outcome of Sync.
type Synced struct {
	Report
	// Before is the previous sync's report, so that callers can print only what is new.
	Before Report
	// Warnings say what could not be sent, although a command can go ahead.
	Warnings []string
	// Sent counts the files that were replaced or deleted.
	Sent int
	// Discarded are applied files that the user has reverted on the host, so that this sync has
	// removed the change from the guest too.
	Discarded []string
}

// edit is a path at which the host's file differs, or may differ, from the baseline.
type edit struct {
	base filetree.File
	host filetree.ListedFile
	// secret is set if the file's content shows that it must stay out of the guest.
	secret hide.Reason
	// put, if set, is sent instead of the host's file, and only if the guest has the version
	// over.
	put  *filetree.File
	over git.Entry
	// open, if set, supplies the content to send. Otherwise it comes from the project or the
	// text cache.
	open func() (io.ReadCloser, error)
}

// Sync sends the host's changes to the guest, in each repository where both are on the same
// commit or the guest can follow. If nothing has changed, it does not call the guest.
func (w *Workspace) Sync(ctx context.Context) (s Synced, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return s, err
	}
	defer lock.Close()
	s.Before, _ = w.LastReport() // it is about to be replaced
	err = w.sync(ctx, &s, false)
	w.takeUnreported(&s)
	return s, err
}

// sync requires the lock. isExplicit is set for `sandbox sync`.
func (w *Workspace) sync(ctx context.Context, out *Synced, isExplicit bool) error {
	// Try again if a file was written to while it was being sent.
	var raced []string
	for range 3 {
		s, err := w.open(ctx, nil)
		if err != nil {
			return err
		}
		raced, err = s.syncOnce(ctx, out, isExplicit)
		if s.close(); err != nil {
			return err
		} else if len(raced) == 0 {
			break
		}
	}
	if w.watch != nil {
		raced = nil // the change that raced brings another round
	}
	for _, path := range raced {
		out.Warnings = append(out.Warnings, path+" keeps changing, so the sandbox does not have its latest version")
	}
	if last, _ := w.LastReport(); !reflect.DeepEqual(out.Report, last) {
		_ = durable.WriteJSON(w.stateFile(reportName), storedReport{reportVersion, out.Report}) // a full disk must not stop a command
	}
	return nil
}

func (s *session) syncOnce(ctx context.Context, out *Synced, isExplicit bool) (raced []string, err error) {
	if s.excludedErr != nil {
		out.Warnings = append(out.Warnings, fmt.Sprintf("what git ignores now is not remembered: %v", s.excludedErr))
	}
	if err := s.watch.checkSettled(); err != nil {
		return nil, err
	}
	before := s.digest()
	if err := s.planSync(ctx, isExplicit); err != nil {
		return nil, err
	}
	out.Report = Report{Files: len(s.found.Files), Hidden: append([]hide.Path{}, s.found.Hidden...), Held: []string{}}
	p := s.newPush()
	restamped, err := p.findEdits(ctx, &out.Report)
	if err == nil {
		err = s.watch.checkSettled()
	}
	if err != nil {
		return nil, err
	}
	for _, r := range s.repos {
		if h := s.historyOf(r); r.Prefix == "" && h.fingerprint != s.Histories[r.Path] && (r.blocked != Enclosed || s.Histories[r.Path] != "") {
			p.histories[r] = h
		}
	}
	isNews := len(p.edits)+len(p.histories) > 0 || slices.ContainsFunc(s.repos, func(r *hostRepo) bool { return r.move != nil })
	if isNews {
		if err := p.run(ctx); err != nil {
			return nil, err
		}
	}
	p.advanceBases()
	if len(p.conflicting) > 0 {
		if err := p.sendMerges(ctx); err != nil {
			return nil, err
		}
		p.advanceBases()
	}
	p.describe(out)
	// After a first copy, git in the guest cannot have reverted anything yet.
	if s.Version != 0 {
		if out.LostEdits, err = s.findLostEdits(ctx); err != nil {
			return nil, err
		}
		out.LostEdits = slices.DeleteFunc(out.LostEdits, func(path string) bool { return p.held[path] != nil })
	}
	switch {
	case len(p.raced) > 0, s.Version != baselineVersion, isNews && p.hasSettled, s.digest() != before:
		if err := s.save(s.baseline); err != nil {
			return nil, err
		}
		s.texts.prune(s.baseline)
	case restamped:
		_ = s.save(s.baseline) // the new stamps only save the next sync some reading
	}
	return slices.Sorted(maps.Keys(p.raced)), nil
}

// digest summarises everything in the baseline except its files, to detect a change.
func (b *baseline) digest() string {
	return fmt.Sprint(b.Histories, b.Bases, b.Conflicts, b.EditChecks, len(b.sending), len(b.versionLog))
}

// findEdits fills p.edits. It reports whether it has updated the stamps of unchanged files.
func (p *push) findEdits(ctx context.Context, report *Report) (bool, error) {
	hidden := filetree.HiddenScope(p.found.Hidden)
	// A newly hidden file is deleted even from a blocked repository.
	candidates := slices.DeleteFunc(p.candidates(), func(e edit) bool {
		r := p.repoOf(e.base.Path)
		return r != nil && r.blocked != "" && (!e.host.IsZero() || !hidden.Covers(e.base.Path))
	})
	if err := p.examine(ctx, candidates); err != nil {
		return false, err
	}
	var restamped []filetree.File
	for _, e := range candidates {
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
	p.markShared(restamped, byHost)
	return len(restamped) > 0, nil
}

// advanceBases makes the host's commit the base of each repository that has reached it.
func (p *push) advanceBases() {
	for _, r := range p.repos {
		b, hasBase := p.Bases[r.Path]
		isBehind := !hasBase || b.Commit != git.HexOrEmpty(r.commit) || b.Head != r.head || b.Probe != ""
		if r.unsupported == "" && r.blocked == "" && !p.unmoved[r] && (isBehind || p.advanced[r]) {
			p.setBase(r, r.commit)
			p.advanced[r] = true
		}
	}
}

// describe completes the report.
func (p *push) describe(out *Synced) {
	out.Discarded = append(out.Discarded, slices.DeleteFunc(p.discarded, func(path string) bool { return p.held[path] != nil })...)
	out.Sent, out.Warnings = out.Sent+p.sent, append(out.Warnings, p.warnings...)
	for _, r := range p.repos {
		if r.blocked != "" && r.blocked != Enclosed {
			out.Apart = append(out.Apart, r.describeApart())
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.held)) {
		_, isListed := p.listed(path)
		// A file that is only no longer listed keeps the guest's changes, and is not reported.
		if there, _ := p.host.Stat(path); p.held[path] == filetree.ErrBusy { //nolint:errorlint // it is never wrapped
			out.Open = append(out.Open, path)
		} else if isListed || there.IsZero() {
			out.Held = append(out.Held, path)
		}
	}
	maps.DeleteFunc(p.Conflicts, func(key pathKey, _ string) bool {
		r := p.repoOf(string(key.String))
		return p.held[string(key.String)] == nil && (r == nil || r.blocked == "")
	})
}

// candidates returns, in order, every path that is not known to be unchanged. A file that is
// no longer listed counts as deleted, so hiding a file removes it from the guest.
func (s *session) candidates() (edits []edit) {
	rules := s.hideRules()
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
		case e.host.IsZero() && filetree.Contains(s.applied, path) && !rules.Forbids(path):
			if there, _ := s.host.Stat(path); !there.IsZero() {
				continue
			}
		}
		edits = append(edits, e)
	}
	return edits
}
