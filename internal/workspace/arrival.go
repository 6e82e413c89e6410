package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// arrival is a guest's commits in a quarantine, on their way into a repository.
// They are cleaned there: a commit holds only what the guest has authored, in the
// form that the host's git would have stored. One that needs no cleaning keeps its ID.
type arrival struct {
	*session
	repo  *hostRepo
	batch *git.Batch
	// cleaned has what became of each commit that has been seen to.
	cleaned     map[git.ID]git.ID
	isRewritten bool
	// unheld are the paths at which commits held the host's uncommitted edits,
	// and unsealed those at which they would have put a secret into history.
	unheld, unsealed map[string]bool
}

func (s *session) newArrival(r *hostRepo) (*arrival, error) {
	if r.store() == nil {
		return nil, errNoHistory
	}
	return &arrival{
		session: s, repo: r, batch: r.store().NewBatch(), cleaned: map[git.ID]git.ID{},
		unheld: map[string]bool{}, unsealed: map[string]bool{},
	}, nil
}

// commitLimits bound what a guest can send at once.
func commitLimits(tree git.WorkTree) git.Limits {
	limits := git.VaultLimits()
	limits.Bundle, limits.Objects, limits.Object, limits.Expanded = 1<<30, 1_000_000, 128<<20, 64<<30
	limits.Partial, limits.SmallCommits = tree.IsPartial(), true
	return limits
}

// receive returns the cleaned tip.
func (a *arrival) receive(ctx context.Context, tip git.ID) (git.ID, error) {
	r := a.repo
	if r.has(tip) {
		return tip, nil
	}
	held := slices.Collect(maps.Values(r.refs))
	if r.has(r.stands) {
		held = append(held, r.stands.String())
	}
	_, err := converse(ctx, a.Workspace, wire.FetchCommits, wire.Tip{Repo: wire.String(r.Path), Commit: tip.String()}, func(l *protocol.Conn) error {
		if err := errors.Join(protocol.SendJSON(l, held), l.Out.Flush()); err != nil {
			return err
		}
		sent, err := a.batch.Receive(ctx, l.In, commitLimits(r.WorkTree))
		if err == nil && sent != tip {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	if err != nil || len(a.trail)+len(r.filters()) == 0 && len(a.Brought) == 0 {
		return tip, err
	}
	// Parents come first, and a guest's history may be too long for recursion.
	for stack := []git.ID{tip}; len(stack) > 0 && ctx.Err() == nil; {
		id := stack[len(stack)-1]
		if _, done := a.cleaned[id]; done || r.has(id) {
			if stack = stack[:len(stack)-1]; !done {
				a.cleaned[id] = id
			}
			continue
		}
		c, err := a.batch.Commit(id)
		if err != nil {
			return tip, err
		}
		if at := slices.IndexFunc(c.Parents, func(p git.ID) bool { _, done := a.cleaned[p]; return !done }); at >= 0 {
			stack = append(stack, c.Parents[at])
		} else if a.cleaned[id], err = a.clean(c); err != nil {
			return tip, err
		}
	}
	return a.cleaned[tip], context.Cause(ctx)
}

func (a *arrival) clean(c git.Commit) (git.ID, error) {
	if earlier := git.IDOrZero(a.Brought[c.ID.String()].As); a.repo.has(earlier) {
		a.isRewritten = true
		return earlier, nil
	}
	parents, edits := make([]git.ID, len(c.Parents)), map[string]git.Entry{}
	for i, parent := range c.Parents {
		parents[i] = a.cleaned[parent]
	}
	if len(a.trail)+len(a.repo.filters()) > 0 {
		changes, err := a.batch.DiffCommits(cmp.Or(parents...), c.ID)
		for _, change := range changes {
			if err == nil {
				edits[change.Path], err = a.cleanChange(change, cmp.Or(c.Parents...), parents)
			}
			if edits[change.Path] == change.New {
				delete(edits, change.Path)
			}
		}
		if err == nil {
			err = a.cleanRenames(changes, cmp.Or(parents...), edits)
		}
		if err != nil {
			return c.ID, err
		}
	}
	if len(edits) == 0 && slices.Equal(parents, c.Parents) {
		return c.ID, nil
	}
	tree, err := a.batch.EditTree(c.Tree, edits)
	if a.isRewritten = true; err != nil {
		return c.ID, err
	}
	return a.batch.PutRelinked(c.ID, tree, parents)
}

// cleanChange takes a file that differs from the cleaned parent's. original is that parent as the guest has it.
func (a *arrival) cleanChange(c git.Change, original git.ID, parents []git.ID) (git.Entry, error) {
	path := a.repo.Path + c.Path
	if len(parents) == 1 && original != parents[0] && len(a.trailOf(path)) == 0 && a.repo.filterOf(path) == "" {
		// What was cleaned from a file that the guest has renamed stays out.
		before := a.versionOf(path, a.entryAt(original, path))
		if v, clean := merged(before, a.versionOf(path, c.New), a.versionOf(path, c.Old)); clean && before.Entry != c.Old {
			return a.store(v, a.versionOf(path, c.New), c.Old)
		}
	}
	return a.cleanEntry(path, c.New, parents...)
}

func (a *arrival) entryAt(commit git.ID, path string) (e git.Entry) {
	if c, err := a.batch.Commit(commit); err == nil && !commit.IsZero() {
		e, _ = a.batch.EntryAt(c.Tree, a.repo.GitPath(path))
	}
	return e
}

// versionOf returns an entry of the batch as a checkout would give it.
func (a *arrival) versionOf(path string, e git.Entry) version {
	v := version{File: filetree.File{Path: path, Entry: e}}
	if e.IsZero() || isGitlink(e) {
		return v
	}
	data, err := a.batch.Blob(e.ID)
	if err != nil { // a partial clone has yet to fetch it
		return v
	}
	if v.IsFile() {
		data = a.repo.toWorking(path, data)
	}
	v = versionOf(v.File, data)
	v.isText = v.isText && v.Size <= filetree.MaxText
	return v
}

// cleanRenames adds to edits what it takes to clean the files that the guest has
// renamed, and that had edits of the host's under their old names.
func (a *arrival) cleanRenames(changes []git.Change, base git.ID, edits map[string]git.Entry) error {
	var added []git.Change
	for _, c := range changes {
		if _, isEdited := edits[c.Path]; c.Old.IsZero() && c.New.IsFile() && !isEdited {
			added = append(added, c)
		}
	}
	for _, c := range changes {
		path, _ := a.repo.ProjectPath(c.Path)
		if !c.Old.IsFile() || !c.New.IsZero() || len(added) == 0 || len(a.trailOf(path)) == 0 || a.repo.filterOf(path) != "" {
			continue
		}
		at := slices.IndexFunc(added, func(to git.Change) bool { return to.New.ID == filetree.Find(a.files, path).ID })
		if at < 0 {
			var err error
			if at, err = merge.Closest(a.batch.Objects, c.Path, c.Old, added); err != nil {
				return err
			}
		}
		if at >= 0 {
			entry, err := a.cleanEntry(path, added[at].New, base)
			if err != nil {
				return err
			}
			if entry != added[at].New {
				edits[added[at].Path] = entry
			}
		}
	}
	return nil
}

// cleanEntry returns what a commit is to have in place of a file that it has changed.
func (a *arrival) cleanEntry(path string, e git.Entry, parents ...git.ID) (git.Entry, error) {
	filter := a.repo.filterOf(path)
	if isGitlink(e) || len(a.trailOf(path)) == 0 && filter == "" || a.repoOf(path) != a.repo {
		return e, nil
	}
	v, before := a.versionOf(path, e), make([]version, len(parents))
	for i, parent := range parents {
		before[i] = a.versionOf(path, a.entryAt(parent, path))
	}
	own := a.withoutHostEdits(v, before...)
	if own.Entry == v.Entry && (filter == "" || v.data == nil) {
		return e, nil
	}
	entry, err := a.store(own, v, a.entryAt(cmp.Or(parents...), path))
	if own.Entry != v.Entry && entry != e {
		a.unheld[path] = true
	}
	return entry, err
}

// gitCryptHeader begins each file that git-crypt has encrypted.
const gitCryptHeader = "\x00GITCRYPT\x00"

// store adds the stored form of v to the batch. If the content of v is not at hand,
// it takes whole, which is v with the host's edits. before is the parent's entry.
func (a *arrival) store(v, whole version, before git.Entry) (entry git.Entry, err error) {
	r, path := a.repo, whole.Path
	switch {
	case v.IsZero(), r.has(v.ID):
		return v.Entry, nil
	case v.Entry == a.versionOf(path, before).Entry:
		return before, nil
	case v.data == nil && v.Size > 0:
		v = whole
	}
	data, filter := v.data, r.filterOf(path)
	switch sent, _ := a.listed(path); {
	case !v.IsFile() || len(data) == 0:
	case r.encrypts(path):
		isStoredForm := bytes.HasPrefix(data, []byte(gitCryptHeader)) || sent.Encrypted && filter != "git-crypt"
		if !isStoredForm {
			a.unsealed[path] = true
			return before, nil
		}
	case filter == lfsFilter && !bytes.HasPrefix(data, []byte(lfsPointer)):
		if data, err = r.storeInLFS(func(w io.Writer) error { _, err := w.Write(v.data); return err }, v.Size); err != nil {
			return entry, err
		}
	default:
		old, _ := a.batch.Blob(before.ID)
		data = r.toStored(path, data, old)
	}
	entry.Mode = v.Mode
	entry.ID, err = a.batch.PutBlob(data)
	return entry, err
}

// keep adds tip and its history to the repository, and nothing that was cleaned away.
func (a *arrival) keep(tip git.ID) error {
	if a.isRewritten {
		if err := a.batch.Retain(tip); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Join(a.repo.CommonDir, "objects", "pack"), 0o777), a.batch.Keep())
}
