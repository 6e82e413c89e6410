package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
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
}

// IsEmpty reports whether nothing would be lost with the guest.
func (w Work) IsEmpty() bool { return len(w.Changes)+len(w.Tips)+len(w.Refused) == 0 && !w.Stashed }

// Change is a file that the guest has changed. Scripts depend on its JSON.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Both says that the host has changed it too.
	Both bool `json:"changed_on_host"`

	base, guest file
}

// Kind says what became of a file.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

const maxDepth = 128

// review is a guest's work, with what it takes to show or apply it.
type review struct {
	*Workspace
	Work
	baseline  *baseline
	host      *tree
	repos     []repo
	originals *originals
	// agreed are versions that both sides turn out to have.
	agreed []file
	// flush is set if a crash of the guest must not take back what it has said.
	flush bool
	// unlock lets syncs go on, after which the baseline must not be saved.
	unlock func() error
}

// Unapplied returns the guest's work.
func (w *Workspace) Unapplied(ctx context.Context) (work Work, err error) {
	err = w.review(ctx, nil, toShow, func(r *review) error {
		work = r.Work
		return nil
	})
	return work, err
}

// purpose says whether a review may move the baseline.
type purpose int

const (
	toShow purpose = iota
	toRecord
)

// review calls use with the guest's changes at or below the paths. Without any
// it takes them all, and the commits too.
func (w *Workspace) review(ctx context.Context, paths []string, why purpose, use func(*review) error) error {
	lock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	r := &review{Workspace: w, unlock: lock.Close, flush: why == toRecord && !w.Volatile}
	if r.baseline, err = w.load(); err != nil {
		return err
	}
	if r.host, err = openTree(w.Dir); err != nil {
		return err
	}
	defer r.host.close()
	files, tips, err := r.survey(ctx)
	if err != nil {
		return err
	}
	if len(paths) > 0 {
		if err := r.checkNamed(paths, files); err != nil {
			return err
		}
		tips, r.Stashed = nil, false
		files = slices.DeleteFunc(files, func(f file) bool {
			return !slices.ContainsFunc(paths, func(p string) bool { _, ok := within(p, f.path); return ok || p == "." })
		})
	}
	if len(files)+len(tips) > 0 {
		if err := r.judge(ctx, files, tips); err != nil {
			return err
		}
	}
	r.originals = w.originals(r.repos)
	defer r.originals.close()
	return use(r)
}

// ErrNoPath reports a path that is likely a slip, to which "no changes" would be a misleading answer.
var ErrNoPath = errors.New("is neither in the project nor among the changes")

func (r *review) checkNamed(paths []string, changed []file) error {
	for _, p := range paths {
		isBelow := func(f file) bool { _, ok := within(p, f.path); return ok }
		if _, err := os.Lstat(filepath.Join(r.Dir, p)); err != nil && !slices.ContainsFunc(changed, isBelow) && !slices.ContainsFunc(r.baseline.files, isBelow) {
			return hint.With(fmt.Errorf("%s %w of %s", p, ErrNoPath, r.Name), "`sandbox diff --stat -n %s` lists those; take an ignored file with `sandbox cp`", r.Name)
		}
	}
	return nil
}

// survey returns the guest's version of each file that differs from the baseline.
func (r *review) survey(ctx context.Context) (files []file, tips []wire.Tip, err error) {
	// A file that is held or in doubt is asked about even if the guest ignores it.
	asked := slices.Clone(r.baseline.files)
	report, _ := r.LastReport()
	for _, held := range report.Held {
		asked = append(asked, file{path: held})
	}
	for _, f := range r.baseline.sending {
		asked = append(asked, file{path: f.path})
	}
	slices.SortStableFunc(asked, byPath)
	asked = slices.CompactFunc(asked, func(a, b file) bool { return a.path == b.path })

	rules, _ := r.rules()
	rules.Flush = r.flush
	reply, err := converse(ctx, r.Workspace, wire.Survey, rules, func(l *line) (err error) {
		if err = l.sendList(asked); err == nil {
			files, err = readList(l.in, len(asked)+maxFiles)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for i := range files {
		if files[i].stamp = 0; i > 0 && files[i-1].path >= files[i].path {
			return nil, nil, errMalformed
		}
	}
	r.Stashed = reply.Stashed
	return files, reply.Tips, nil
}

// judge keeps what is really the guest's work, and may come home.
func (r *review) judge(ctx context.Context, files []file, tips []wire.Tip) error {
	found, err := r.list(ctx)
	if err != nil {
		return err
	}
	r.repos = found.repos
	bounds := r.boundsAround(found)
	for _, f := range files {
		c := Change{Path: f.path, Kind: Modified, base: find(r.baseline.files, f.path), guest: f}
		switch {
		case f.Entry == c.base.Entry:
			continue
		case r.baseline.wasSending(f.path) && f.Entry == find(r.baseline.sending, f.path).Entry:
			continue // a killed sync put it there
		case bounds.forbids(f.path), c.isTrap(r.host):
			r.Refused = append(r.Refused, f.path)
			continue
		case c.base.IsZero():
			c.Kind = Added
		case f.IsZero():
			c.Kind = Deleted
		}
		host, err := r.host.look(f.path)
		if err != nil {
			return err
		}
		if c.Both = host.Entry != c.base.Entry; host.Entry == f.Entry {
			r.agreed = append(r.agreed, host.file)
		} else {
			r.Changes = append(r.Changes, c)
		}
	}
	for _, tip := range tips {
		if _, known := r.repoOf(tip); known && !slices.Contains(r.baseline.Taken, tip.Commit) {
			r.Tips = append(r.Tips, tip)
		}
	}
	return nil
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

// fetch calls take for each of the files as it is now, which need not be as the
// survey found it. take must call content once, unless the file is gone.
func (r *review) fetch(ctx context.Context, files []file, take func(f file, content func(io.Writer) error) error) error {
	if len(files) == 0 {
		return nil
	}
	_, err := converse(ctx, r.Workspace, wire.Fetch, wire.FetchRequest{Flush: r.flush}, func(l *line) error {
		if err := l.sendList(files); err != nil {
			return err
		}
		room := maxBytes
		for _, asked := range files {
			f, err := readRecord(l.in)
			if err != nil {
				return err
			}
			if f.path != asked.path {
				return errMalformed
			}
			if room -= f.size; room < 0 {
				return hint.With(fmt.Errorf("the sandbox's changes take more than %v", config.Size(maxBytes)), "name the paths that you want")
			}
			f.stamp = 0
			err = take(f, func(w io.Writer) error {
				good, err := l.receiveContent(w, f.size)
				if err == nil && !good {
					return errUnsettled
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
