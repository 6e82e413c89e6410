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
	base, guest file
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
	only scope
	// named are files that count as changes even if they are reverted.
	named scope
	// isOutput takes the paths whole, even what git ignores.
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
	folders []file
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
		return question{named: newScope(paths)}
	}
	return question{only: newScope(paths), named: newScope(paths)}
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
	known := slices.Concat(pathsOf(r.files), r.Refused)
	for _, c := range r.differing {
		known = append(known, c.Path)
	}
	for _, p := range r.named {
		if _, err := os.Lstat(filepath.Join(r.Dir, p)); err != nil && !slices.ContainsFunc(known, scope{p}.covers) {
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
func (r *review) survey(ctx context.Context) (files []file, reply wire.Surveyed, err error) {
	// A file that is held or in doubt is asked about even if the guest ignores it.
	asked := slices.Clone(r.files)
	for path := range r.Clashes {
		asked = append(asked, file{path: string(path.String)})
	}
	for _, path := range slices.Concat(pathsOf(r.sending), r.alsoAsk) {
		asked = append(asked, file{path: path})
	}
	slices.SortStableFunc(asked, byPath)
	asked = slices.CompactFunc(asked, func(a, b file) bool { return a.path == b.path })
	isOutside := func(f file) bool { return r.only != nil && !r.only.covers(f.path) }
	asked = slices.DeleteFunc(asked, isOutside)

	request, _ := r.rules()
	request.Only, request.Output, request.Flush = wire.Strings(r.only), r.isOutput, r.records && !r.Volatile
	for _, repo := range r.sharedRepos() {
		request.Repos = append(request.Repos, r.query(repo))
	}
	reply, err = converse(ctx, r.Workspace, wire.Survey, request, func(l *line) (err error) {
		if err = l.sendList(asked); err == nil {
			files, err = readList(l.in, len(asked)+maxFiles)
		}
		if err == nil && r.isOutput {
			r.folders, err = readList(l.in, maxFiles)
		}
		return err
	})
	for i := range files {
		if i > 0 && files[i-1].path >= files[i].path {
			return nil, reply, errMalformed
		}
	}
	r.folders = slices.DeleteFunc(r.folders, isOutside)
	return slices.DeleteFunc(files, isOutside), reply, err
}

// boundsAround adds the private folders that only a walk finds.
func (p Project) boundsAround(found listing) bounds {
	p.Private = slices.Clone(p.Private)
	for _, r := range found.repos {
		p.Private = append(p.Private, r.GitDir, r.CommonDir)
	}
	for _, h := range found.hidden {
		if h.Reason == Vault || h.Reason == GitDirectory {
			p.Private = append(p.Private, p.Dir+"/"+h.Path)
		}
	}
	return p.bounds()
}

// errUnsettled is what reading a file gives if the guest was writing to it.
var errUnsettled = errors.New("it changed while it was being read")

// room is the most that one call may bring.
func (r *review) room() int64 {
	if r.isOutput {
		return max(r.OutputRoom, maxBytes)
	}
	return maxBytes
}

// fetch calls take for each of the files as it is now, which need not be as the
// survey found it. take must call content once, unless the file is gone.
func (r *review) fetch(ctx context.Context, files []file, request wire.FetchRequest, take func(f stat, content func(io.Writer) error) error) error {
	if len(files) == 0 {
		return nil
	}
	if r.isOutput {
		request.Output = wire.Strings(r.only)
	}
	_, err := converse(ctx, r.Workspace, wire.Fetch, request, func(l *line) error {
		if err := l.sendList(files); err != nil {
			return err
		}
		room := r.room()
		for _, asked := range files {
			f, err := l.receiveHeader()
			if err != nil {
				return err
			}
			if f.path != asked.path {
				return errMalformed
			}
			if room -= f.size; room < 0 {
				return hint.With(fmt.Errorf("the sandbox's changes take more than %v", spec.Size(r.room())), "name the paths that you want")
			}
			err = take(f, func(w io.Writer) error {
				good, err := l.receiveContent(w, f.size)
				if err == nil && !good {
					return &fs.PathError{Op: "read", Path: f.path, Err: errUnsettled}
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
func readVersion(f stat, content func(io.Writer) error, limit int64) (version, error) {
	if f.IsZero() {
		return version{file: f.file}, nil
	}
	if f.size > limit {
		return version{file: f.file}, content(io.Discard)
	}
	data := bytes.NewBuffer(make([]byte, 0, f.size))
	err := content(data)
	v := versionOf(f.file, data.Bytes())
	v.isText = v.isText && f.size <= maxText
	return v, err
}
