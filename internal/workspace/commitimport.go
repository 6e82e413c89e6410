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

// commitImport holds a guest's commits in quarantine before they enter a host repository.
// There they are cleaned, so that each holds only what the guest wrote, in the form that the
// host's git would store. A commit that needs no cleaning keeps its ID.
type commitImport struct {
	*session
	repo  *hostRepo
	batch *git.Batch
	// cleaned maps each processed commit to its cleaned version.
	cleaned     map[git.ID]git.ID
	isRewritten bool
	// stripped has the paths from which the host's uncommitted edits were removed. unencrypted
	// has the paths whose change was dropped because it would put a secret into history.
	stripped, unencrypted map[string]bool
	// isPartial reports that only the guest's part of an untracked file was kept; see untracked.go.
	isPartial bool
	copies    copyFinder
	// onto, if set, is the host commit that the guest is about to merge. Its files count as tracked.
	onto git.ID
}

func (rv *review) newImport(r *hostRepo) (*commitImport, error) {
	if r.store() == nil {
		return nil, errNoHistory
	}
	return &commitImport{
		session: rv.session, repo: r, copies: rv.newCopyFinder(r), batch: r.store().NewBatch(), cleaned: map[git.ID]git.ID{},
		stripped: map[string]bool{}, unencrypted: map[string]bool{},
	}, nil
}

// commitLimits bounds what a guest can send in one bundle.
func commitLimits(tree git.WorkTree) git.Limits {
	limits := git.VaultLimits()
	limits.Bundle, limits.Objects, limits.Object, limits.Expanded = 1<<30, 1_000_000, 128<<20, 64<<30
	limits.Partial, limits.SmallCommits = tree.IsPartial(), true
	return limits
}

// receive fetches the history of tip from the guest, cleans it, and returns the cleaned tip.
func (a *commitImport) receive(ctx context.Context, tip git.ID) (git.ID, error) {
	r := a.repo
	if r.has(tip) {
		return tip, nil
	}
	held := slices.Collect(maps.Values(r.refs))
	if r.has(r.guestBase) {
		held = append(held, r.guestBase.String())
	}
	_, err := callGuest(ctx, a.Workspace, wire.FetchCommits, wire.Tip{Repo: wire.String(r.Path), Commit: tip.String()}, func(l *protocol.Conn) error {
		if err := errors.Join(protocol.SendJSON(l, held), l.Out.Flush()); err != nil {
			return err
		}
		sent, err := a.batch.Receive(ctx, l.In, commitLimits(r.WorkTree))
		if err == nil && sent != tip {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	if err != nil || len(a.versionLog)+len(r.filters()) == 0 && len(a.Imported) == 0 {
		return tip, err
	}
	// Clean parents before children. The stack is explicit, because a guest's history may be
	// too long for recursion.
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

func (a *commitImport) clean(c git.Commit) (git.ID, error) {
	if err := a.findCopies(c); err != nil {
		return c.ID, err
	}
	if earlier := git.IDOrZero(a.Imported[c.ID.String()].As); a.repo.has(earlier) {
		a.isRewritten = true
		return earlier, nil
	}
	parents, edits := make([]git.ID, len(c.Parents)), map[string]git.Entry{}
	for i, parent := range c.Parents {
		parents[i] = a.cleaned[parent]
	}
	if len(a.versionLog)+len(a.repo.filters()) > 0 {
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

// cleanChange cleans one file that differs from the cleaned first parent. original is that
// parent before cleaning.
func (a *commitImport) cleanChange(c git.Change, original git.ID, parents []git.ID) (git.Entry, error) {
	path := a.repo.Path + c.Path
	if len(parents) == 1 && original != parents[0] && len(a.logOf(path)) == 0 && a.repo.filterOf(path) == "" {
		// If an earlier commit renamed this file and was cleaned, keep the removed lines out.
		before := a.versionOf(path, a.entryAt(original, path))
		if v, clean := merge3(before, a.versionOf(path, c.New), a.versionOf(path, c.Old)); clean && before.Entry != c.Old {
			return a.store(v, a.versionOf(path, c.New), c.Old)
		}
	}
	return a.cleanEntry(path, c.New, parents...)
}

func (a *commitImport) entryAt(commit git.ID, path string) (e git.Entry) {
	if c, err := a.batch.Commit(commit); err == nil && !commit.IsZero() {
		e, _ = a.batch.EntryAt(c.Tree, a.repo.GitPath(path))
	}
	return e
}

// versionOf returns an entry of the batch with the content that a checkout would write.
func (a *commitImport) versionOf(path string, e git.Entry) version {
	v := version{File: filetree.File{Path: path, Entry: e}}
	if e.IsZero() || isGitlink(e) {
		return v
	}
	data, err := a.batch.Blob(e.ID)
	if err != nil { // a partial clone may not have fetched the blob
		return v
	}
	if v.IsFile() {
		data = a.repo.toWorking(path, data)
	}
	v = versionOf(v.File, data)
	v.isText = v.isText && v.Size <= filetree.MaxText
	return v
}

// cleanRenames finds files that the guest renamed and that had host edits under the old name,
// and adds their cleaned versions to edits.
func (a *commitImport) cleanRenames(changes []git.Change, base git.ID, edits map[string]git.Entry) error {
	var added []git.Change
	for _, c := range changes {
		if _, isEdited := edits[c.Path]; c.Old.IsZero() && c.New.IsFile() && !isEdited {
			added = append(added, c)
		}
	}
	for _, c := range changes {
		path, _ := a.repo.ProjectPath(c.Path)
		if !c.Old.IsFile() || !c.New.IsZero() || len(added) == 0 || len(a.logOf(path)) == 0 || a.repo.filterOf(path) != "" {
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

// cleanEntry returns the cleaned entry for a file that a commit has changed.
func (a *commitImport) cleanEntry(path string, e git.Entry, parents ...git.ID) (git.Entry, error) {
	filter := a.repo.filterOf(path)
	if isGitlink(e) || len(a.logOf(path)) == 0 && filter == "" && a.copies.sources[path] == "" || a.repoOf(path) != a.repo {
		return e, nil
	}
	v, before := a.versionOf(path, e), make([]version, len(parents))
	for i, parent := range parents {
		before[i] = a.versionOf(path, a.entryAt(parent, path))
	}
	own := a.guestsPart(v, before...)
	if own.Entry == v.Entry && (filter == "" || v.data == nil) {
		return e, nil
	}
	entry, err := a.store(own, v, a.entryAt(cmp.Or(parents...), path))
	if own.Entry != v.Entry && entry != e {
		a.stripped[path] = true
	}
	return entry, err
}

// gitCryptHeader begins each file that git-crypt has encrypted.
const gitCryptHeader = "\x00GITCRYPT\x00"

// store adds the form of v that git stores to the batch. If v's content is unavailable, it
// stores whole, which is v with the host's edits. before is the parent commit's entry.
func (a *commitImport) store(v, whole version, before git.Entry) (entry git.Entry, err error) {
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
			a.unencrypted[path] = true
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

// keep adds tip and its history to the repository, without the objects that cleaning removed.
func (a *commitImport) keep(tip git.ID) error {
	if a.isRewritten {
		if err := a.batch.Retain(tip); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Join(a.repo.CommonDir, "objects", "pack"), 0o777), a.batch.Keep())
}
