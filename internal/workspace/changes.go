package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Work is what a guest has done that the host does not have.
type Work struct {
	Changes []Change
	// Tips are the heads of the guest's own commits.
	Tips []wire.Tip
	// Refused are changes that will never be applied, such as those to hidden paths.
	Refused []string
	// Stashed reports that the guest has a stash, which is never brought to the host.
	Stashed bool
	// Reverted are files that git in the guest has deleted, or reset wholly or partly to an
	// older version. That does not count as the guest's work, and is applied only if the user
	// names the file.
	Reverted []string
	// WorkTrees are the guest's linked work trees that have uncommitted changes.
	WorkTrees []string
	// isFetched reports that a host branch holds all of the changes.
	isFetched bool
}

// IsEmpty reports whether removing the guest would lose nothing.
func (w Work) IsEmpty() bool {
	return (len(w.Changes) == 0 || w.isFetched) && len(w.Tips)+len(w.Refused)+len(w.WorkTrees) == 0 && !w.Stashed
}

// Change is a file that the guest has changed. Scripts depend on its JSON.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Both reports that the host has changed the file too.
	Both bool `json:"changed_on_host"`

	// base is the version that the guest's file was made from. It is the baseline's version
	// unless git in the guest has rewritten the file.
	base, guest filetree.File
	// isAgreed reports that the host's file already has the change, and conflicts that the two
	// do not merge.
	isAgreed, conflicts bool
	// mayBeIntended reports that the file looks reverted but git left no sign of it, so the
	// guest may have removed the host's lines on purpose.
	mayBeIntended bool
	// isUnmerged reports that the guest's file has git's conflict markers.
	isUnmerged bool
}

// isStale reports whether the guest's file is only an older version, with no edit.
func (c Change) isStale() bool { return c.guest.Entry == c.base.Entry }

// Kind is the kind of a change, or the result of applying it.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

const maxDepth = 128

// reviewOptions select what a review covers.
type reviewOptions struct {
	// only, if set, limits the review to these paths and skips the commits.
	only filetree.Scope
	// named are files that count as changes even if they are reverted.
	named filetree.Scope
	// isOutput includes everything below the paths, even what git ignores.
	isOutput bool
	// flush makes the guest flush its disk before it replies. It is set if the baseline will
	// record the reply, which a guest crash must then not undo.
	flush bool
	// isExplicit is set for `sandbox sync`. The guest's commits then count as the host's on
	// whichever branch the host has them.
	isExplicit bool
	// visit, if set, is called with each file that differs from the baseline, and the guest's
	// content.
	visit func(Change, version)
}

// review is a guest's work, with the state needed to show or apply it.
type review struct {
	*session
	reviewOptions
	Work
	// differing has every file that differs from the baseline and is not refused.
	differing []Change
	// folders and missing are set only for an output. A folder's Stamp holds its mode.
	folders []filetree.File
	missing []string
}

// Unapplied returns the guest's work.
func (w *Workspace) Unapplied(ctx context.Context) (work Work, err error) {
	err = w.review(ctx, reviewOptions{}, func(r *review) error {
		work = r.Work
		work.isFetched = r.isAllFetched()
		return nil
	})
	return work, err
}

// optionsFor returns the options for paths given on a command line.
func optionsFor(paths []string) reviewOptions {
	if slices.Contains(paths, ".") {
		return reviewOptions{named: filetree.NewScope(paths)}
	}
	return reviewOptions{only: filetree.NewScope(paths), named: filetree.NewScope(paths)}
}

// review calls use with a review of the guest, while it holds the lock.
func (w *Workspace) review(ctx context.Context, q reviewOptions, use func(*review) error) error {
	return w.withSession(ctx, q.only, func(s *session) error {
		r, err := s.runReview(ctx, q)
		if err == nil && len(q.named) > 0 && !q.isOutput {
			r.Tips, r.Stashed = nil, false
			err = r.checkNamed()
		}
		if err != nil {
			return err
		}
		return use(r)
	})
}

// ErrNoPath reports a path that is probably mistyped, for which "no changes" would be
// misleading.
var ErrNoPath = errors.New("is neither in the project nor among the changes")

func (r *review) checkNamed() error {
	known := slices.Concat(filetree.Paths(r.files), r.Refused)
	for _, c := range r.differing {
		known = append(known, c.Path)
	}
	for _, p := range r.named {
		if _, err := os.Lstat(filepath.Join(r.Dir, p)); err != nil && !slices.ContainsFunc(known, filetree.Scope{p}.Covers) {
			return hint.With(fmt.Errorf("%s %w of %s", p, ErrNoPath, r.Name), "`sandbox diff --stat -n %s` lists those; take an ignored file with `sandbox cp`", r.Name)
		}
	}
	return nil
}

// runReview surveys the guest, and classifies the files that differ from the baseline.
func (s *session) runReview(ctx context.Context, q reviewOptions) (*review, error) {
	r := &review{session: s, reviewOptions: q}
	files, reply, err := r.survey(ctx)
	if err != nil {
		return nil, err
	}
	for i, repo := range s.sharedRepos() {
		if repo.guestHead = (wire.HeadState{}); i < len(reply.HeadStates) {
			repo.guestHead = reply.HeadStates[i]
		}
	}
	for _, repo := range s.repos {
		s.findGuestBase(repo, q.isExplicit)
		repo.hasOlderWork = repo.hasOlderWork || reply.Stashed
	}
	for _, tip := range reply.Tips {
		if repo := s.repoOfTip(tip); repo != nil {
			repo.hasOlderWork = true
			if _, isHome := s.Imported[tip.Commit]; !isHome {
				r.Tips = append(r.Tips, tip)
			}
		}
	}
	r.Stashed, r.missing, r.WorkTrees = reply.Stashed, reply.Missing, reply.WorkTrees
	return r, r.classify(ctx, files)
}

// survey returns the guest's version of each file that differs from the baseline.
func (r *review) survey(ctx context.Context) (files []filetree.File, reply wire.Surveyed, err error) {
	// Ask about conflicting and unconfirmed files even if the guest ignores them.
	asked := slices.Clone(r.files)
	for path := range r.Conflicts {
		asked = append(asked, filetree.File{Path: string(path.String)})
	}
	for _, path := range slices.Concat(filetree.Paths(r.sending), r.alsoAsk) {
		asked = append(asked, filetree.File{Path: path})
	}
	slices.SortStableFunc(asked, filetree.ByPath)
	asked = slices.CompactFunc(asked, func(a, b filetree.File) bool { return a.Path == b.Path })
	isOutside := func(f filetree.File) bool { return r.only != nil && !r.only.Covers(f.Path) }
	asked = slices.DeleteFunc(asked, isOutside)

	request, _ := r.surveyRequest()
	request.Only, request.Output, request.Flush = wire.Strings(r.only), r.isOutput, r.flush && !r.Volatile
	for _, repo := range r.sharedRepos() {
		request.Repos = append(request.Repos, r.query(repo))
	}
	reply, err = callGuest(ctx, r.Workspace, wire.Survey, request, func(l *protocol.Conn) (err error) {
		if err = l.SendList(asked); err == nil {
			files, err = filetree.ReadList(l.In, len(asked)+filetree.MaxFiles)
		}
		if err == nil && r.isOutput {
			r.folders, err = filetree.ReadList(l.In, filetree.MaxFiles)
		}
		return err
	})
	for i := range files {
		if i > 0 && files[i-1].Path >= files[i].Path {
			return nil, reply, filetree.ErrMalformed
		}
	}
	r.folders = slices.DeleteFunc(r.folders, isOutside)
	return slices.DeleteFunc(files, isOutside), reply, err
}

// hideRulesFor returns the hide rules, including the private folders that only a walk finds.
func (p Project) hideRulesFor(found filetree.Listing) hide.Rules {
	p.Private = slices.Clone(p.Private)
	for _, r := range found.Repos {
		p.Private = append(p.Private, r.GitDir, r.CommonDir)
	}
	for _, h := range found.Hidden {
		if h.Reason == hide.Vault || h.Reason == hide.GitDirectory {
			p.Private = append(p.Private, p.Dir+"/"+h.Path)
		}
	}
	return p.hideRules()
}

// errChangedDuringRead reports a file that the guest wrote to while it was being read.
var errChangedDuringRead = errors.New("it changed while it was being read")

// maxTransfer is the most bytes that one call may bring from the guest.
func (r *review) maxTransfer() int64 {
	if r.isOutput {
		return max(r.OutputRoom, filetree.MaxBytes)
	}
	return filetree.MaxBytes
}

// fetch calls take with the current version of each file, which may be newer than the
// survey's. take must call content exactly once, unless the file is gone.
func (r *review) fetch(ctx context.Context, files []filetree.File, request wire.FetchRequest, take func(f filetree.Stat, content func(io.Writer) error) error) error {
	if len(files) == 0 {
		return nil
	}
	if r.isOutput {
		request.Output = wire.Strings(r.only)
	}
	_, err := callGuest(ctx, r.Workspace, wire.Fetch, request, func(l *protocol.Conn) error {
		if err := l.SendList(files); err != nil {
			return err
		}
		room := r.maxTransfer()
		for _, asked := range files {
			f, err := l.ReceiveHeader()
			if err != nil {
				return err
			}
			if f.Path != asked.Path {
				return filetree.ErrMalformed
			}
			if room -= f.Size; room < 0 {
				return hint.With(fmt.Errorf("the sandbox's changes take more than %v", spec.Size(r.maxTransfer())), "name the paths that you want")
			}
			err = take(f, func(w io.Writer) error {
				good, err := l.ReceiveContent(w, f.Size)
				if err == nil && !good {
					return &fs.PathError{Op: "read", Path: f.Path, Err: errChangedDuringRead}
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// readVersion consumes a file that fetch offers, and keeps its content if that has at most
// limit bytes.
func readVersion(f filetree.Stat, content func(io.Writer) error, limit int64) (version, error) {
	if f.IsZero() {
		return version{File: f.File}, nil
	}
	if f.Size > limit {
		return version{File: f.File}, content(io.Discard)
	}
	data := bytes.NewBuffer(make([]byte, 0, f.Size))
	err := content(data)
	v := versionOf(f.File, data.Bytes())
	v.isText = v.isText && f.Size <= filetree.MaxText
	return v, err
}
