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
	// Tips are the ends of its commits.
	Tips []wire.Tip
	// Refused are changes that will never be applied, such as those to hidden paths.
	Refused []string
	// Stashed says that there is a stash, which does not come home either.
	Stashed bool
	// Reverted are files that git in the guest has deleted or taken back to an older
	// version, in whole or in part. That is no work of the guest's, and is applied only by name.
	Reverted []string
	// WorkTrees are the guest's linked work trees that have uncommitted changes.
	WorkTrees []string
	// isFetched says that a branch of the host's has all of the changes.
	isFetched bool
}

// IsEmpty reports whether nothing would be lost with the guest.
func (w Work) IsEmpty() bool {
	return (len(w.Changes) == 0 || w.isFetched) && len(w.Tips)+len(w.Refused)+len(w.WorkTrees) == 0 && !w.Stashed
}

// Change is a file that the guest has changed. Scripts depend on its JSON.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Both says that the host has changed it too.
	Both bool `json:"changed_on_host"`

	// base is the version that the guest's was made from. Unless git in the guest
	// has been at the file, that is the baseline's.
	base, guest filetree.File
	// isAgreed says that the host's file already holds the change, and clashes that the two do not merge.
	isAgreed, clashes bool
	// isDoubtful says that nothing shows git to have taken the file back: the guest may mean to remove the host's lines.
	isDoubtful bool
	// isUnmerged says that the guest's file has the markers of a conflict that git has left.
	isUnmerged bool
}

// isStale reports whether the guest has merely an older version.
func (c Change) isStale() bool { return c.guest.Entry == c.base.Entry }

// Kind says what became of a file.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

const maxDepth = 128

// question is what a review asks of a guest.
type question struct {
	// only, if set, leaves out the other paths, and the commits.
	only filetree.Scope
	// named are files that count as changes even if they are reverted.
	named filetree.Scope
	// IsOutput takes the paths whole, even what git ignores.
	isOutput bool
	// records is set if the baseline will move, so that a crash of the guest must not take back what it has said.
	records bool
	// isSync lets the guest's commits count as the host's wherever the host has them.
	isSync bool
	// visit, if set, is shown each file that differs from the baseline, with the guest's text.
	visit func(Change, version)
}

// review is a guest's work, with what it takes to show or apply it.
type review struct {
	*session
	question
	Work
	// differing has every file that differs from the baseline and is not refused.
	differing []Change
	// folders and missing are those of an output. A folder has its mode in place of a stamp.
	folders []filetree.File
	missing []string
}

// Unapplied returns the guest's work.
func (w *Workspace) Unapplied(ctx context.Context) (work Work, err error) {
	err = w.review(ctx, question{}, func(r *review) error {
		work = r.Work
		work.isFetched = r.isAllFetched()
		return nil
	})
	return work, err
}

// about is the question for the paths of a command line.
func about(paths []string) question {
	if slices.Contains(paths, ".") {
		return question{named: filetree.NewScope(paths)}
	}
	return question{only: filetree.NewScope(paths), named: filetree.NewScope(paths)}
}

// review calls use with the guest's answer, under the lock.
func (w *Workspace) review(ctx context.Context, q question, use func(*review) error) error {
	return w.withSession(ctx, q.only, func(s *session) error {
		r, err := s.ask(ctx, q)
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

// ErrNoPath reports a path that is likely a slip, to which "no changes" would be a misleading answer.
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

// ask surveys the guest, and judges what it has.
func (s *session) ask(ctx context.Context, q question) (*review, error) {
	r := &review{session: s, question: q}
	files, reply, err := r.survey(ctx)
	if err != nil {
		return nil, err
	}
	for i, repo := range s.sharedRepos() {
		if repo.standing = (wire.Standing{}); i < len(reply.Standings) {
			repo.standing = reply.Standings[i]
		}
	}
	for _, repo := range s.repos {
		s.locate(repo, q.isSync)
		repo.hasOlderWork = repo.hasOlderWork || reply.Stashed
	}
	for _, tip := range reply.Tips {
		if repo := s.repoOfTip(tip); repo != nil {
			repo.hasOlderWork = true
			if _, isHome := s.Brought[tip.Commit]; !isHome {
				r.Tips = append(r.Tips, tip)
			}
		}
	}
	r.Stashed, r.missing, r.WorkTrees = reply.Stashed, reply.Missing, reply.WorkTrees
	return r, r.judge(ctx, files)
}

// survey returns the guest's version of each file that differs from the baseline.
func (r *review) survey(ctx context.Context) (files []filetree.File, reply wire.Surveyed, err error) {
	// A file that is held or in doubt is asked about even if the guest ignores it.
	asked := slices.Clone(r.files)
	for path := range r.Clashes {
		asked = append(asked, filetree.File{Path: string(path.String)})
	}
	for _, path := range slices.Concat(filetree.Paths(r.sending), r.alsoAsk) {
		asked = append(asked, filetree.File{Path: path})
	}
	slices.SortStableFunc(asked, filetree.ByPath)
	asked = slices.CompactFunc(asked, func(a, b filetree.File) bool { return a.Path == b.Path })
	isOutside := func(f filetree.File) bool { return r.only != nil && !r.only.Covers(f.Path) }
	asked = slices.DeleteFunc(asked, isOutside)

	request, _ := r.rules()
	request.Only, request.Output, request.Flush = wire.Strings(r.only), r.isOutput, r.records && !r.Volatile
	for _, repo := range r.sharedRepos() {
		request.Repos = append(request.Repos, r.query(repo))
	}
	reply, err = converse(ctx, r.Workspace, wire.Survey, request, func(l *protocol.Conn) (err error) {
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

// boundsAround adds the private folders that only a walk finds.
func (p Project) boundsAround(found filetree.Listing) hide.Rules {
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

// errUnsettled is what reading a file gives if the guest was writing to it.
var errUnsettled = errors.New("it changed while it was being read")

// room is the most that one call may bring.
func (r *review) room() int64 {
	if r.isOutput {
		return max(r.OutputRoom, filetree.MaxBytes)
	}
	return filetree.MaxBytes
}

// fetch calls take for each of the files as it is now, which need not be as the
// survey found it. take must call content once, unless the file is gone.
func (r *review) fetch(ctx context.Context, files []filetree.File, request wire.FetchRequest, take func(f filetree.Stat, content func(io.Writer) error) error) error {
	if len(files) == 0 {
		return nil
	}
	if r.isOutput {
		request.Output = wire.Strings(r.only)
	}
	_, err := converse(ctx, r.Workspace, wire.Fetch, request, func(l *protocol.Conn) error {
		if err := l.SendList(files); err != nil {
			return err
		}
		room := r.room()
		for _, asked := range files {
			f, err := l.ReceiveHeader()
			if err != nil {
				return err
			}
			if f.Path != asked.Path {
				return filetree.ErrMalformed
			}
			if room -= f.Size; room < 0 {
				return hint.With(fmt.Errorf("the sandbox's changes take more than %v", spec.Size(r.room())), "name the paths that you want")
			}
			err = take(f, func(w io.Writer) error {
				good, err := l.ReceiveContent(w, f.Size)
				if err == nil && !good {
					return &fs.PathError{Op: "read", Path: f.Path, Err: errUnsettled}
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

// readVersion takes what fetch offers, and keeps the content if it has at most limit bytes.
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
