package memory

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/safefs"
)

// erasure is one rewrite of a vault by some rules.
type erasure struct {
	batch *git.Batch
	rules forget.Rules
	*forget.Rewriter
}

func newErasure(batch *git.Batch, rules forget.Rules) erasure {
	return erasure{batch, rules, forget.NewRewriter(batch, rules)}
}

// erase removes what the rules match from the vault's history and work tree, and
// returns the changes to the work tree. Uncommitted edits stay uncommitted. The
// commits in keep survive the purge of unreachable objects.
func (v *Vault) erase(ctx context.Context, t *git.Txn, e erasure, keep ...git.ID) ([]git.Change, error) {
	work, err := v.commitWorkTree(ctx, e.batch, t.Head)
	if err != nil {
		return nil, err
	}
	plan, changes, err := e.plan(ctx, work)
	if err != nil {
		return nil, err
	}
	known, err := readState(v.Dir)
	if err != nil {
		return nil, err
	}
	seen := map[string]git.ID{}
	for location, remote := range known.Seen {
		if seen[location], err = e.Rewrite(ctx, v.unlessPruned(remote.head())); err != nil {
			return nil, err
		}
		keep = append(keep, seen[location])
	}
	err = updateState(ctx, v.Dir, func(s *state) { s.Forgotten, s.Erasing = s.Forgotten.With(e.rules), s.unfinished().With(e.rules).IDs() })
	if err != nil {
		return nil, err
	}
	if err := os.Remove(filepath.Join(v.Dir, GraphFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := t.Rewrite(ctx, e.batch, plan, changes, keep...); err != nil {
		return nil, err
	}
	return changes, updateState(ctx, v.Dir, func(s *state) {
		for location, head := range seen {
			if remote := s.Seen[location]; !head.IsZero() {
				remote.Head = head.String()
				s.Seen[location] = remote
			}
		}
	})
}

// plan returns the new refs, and the changes to the files in the commit work.
func (e erasure) plan(ctx context.Context, work git.ID) (git.Rewrite, []git.Change, error) {
	plan, err := e.batch.PlanRewrite(ctx, e.Rewriter)
	if err != nil {
		return plan, nil, err
	}
	erased, err := e.RewriteWork(ctx, work)
	if err != nil {
		return plan, nil, err
	}
	changes, err := e.batch.DiffCommits(work, erased)
	return plan, changes, err
}

// endErasing marks rules as finished, so that Open does not repeat their erasure.
func (v *Vault) endErasing(ctx context.Context, rules forget.Rules) error {
	return updateState(ctx, v.Dir, func(s *state) {
		s.Erasing = s.unfinished().Without(rules).IDs()
		for i, r := range s.Forgotten {
			s.Forgotten[i].Uncommitted = r.Uncommitted && slices.Contains(s.Erasing, r.ID)
		}
	})
}

// eraseAndRecord applies the given rules and those of any interrupted erasure, and
// commits their records.
func (v *Vault) eraseAndRecord(ctx context.Context, rules forget.Rules) error {
	return v.Repo.Update(ctx, func(t *git.Txn) error {
		known, err := readState(v.Dir)
		if err != nil {
			return err
		}
		if rules = rules.With(known.unfinished()); len(rules) == 0 {
			return nil
		}
		batch := v.Repo.NewBatch()
		defer batch.Discard()
		if _, err := v.erase(ctx, t, newErasure(batch, rules)); err != nil {
			return err
		}
		if err := v.record(t, rules); err != nil {
			return err
		}
		return v.endErasing(ctx, rules)
	})
}

func (s state) unfinished() forget.Rules {
	return slices.DeleteFunc(slices.Clone(s.Forgotten), func(r forget.Rule) bool { return !slices.Contains(s.Erasing, r.ID) })
}

// record commits the records that the vault's head lacks.
func (v *Vault) record(t *git.Txn, rules forget.Rules) error {
	recorded, err := forget.Recorded(v.Repo.Objects, t.Head)
	if rules = rules.Without(recorded); err != nil || len(rules) == 0 {
		return err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	edits := map[string]git.Entry{}
	for _, r := range rules {
		data, err := r.Record()
		if err != nil {
			return err
		}
		id, err := batch.PutBlob(data)
		if err != nil {
			return err
		}
		edits[r.File()] = git.Entry{Mode: filemode.Regular, ID: id}
	}
	commit, err := batch.CommitEdits(t.Head, edits, "Record what is to be forgotten")
	if err != nil {
		return err
	}
	if err := batch.Keep(); err != nil {
		return err
	}
	_, err = t.Checkout(commit)
	return err
}

// isMarkdown reports whether name is that of a note, or of an editor's copy of one.
func isMarkdown(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, ".md") || strings.Contains(name, ".markdown")
}

// commitWorkTree adds to batch a commit of the work tree, with no filter applied. It
// includes the notes that git ignores, since a search finds those too.
func (v *Vault) commitWorkTree(ctx context.Context, batch *git.Batch, head git.ID) (git.ID, error) {
	status, err := v.Repo.Status(ctx)
	if err != nil {
		return git.ID{}, err
	}
	edits, tracked, filters := map[string]git.Entry{}, status.Paths(), v.Repo.Filters()
	for _, c := range status.Changes {
		edits[c.Path] = c.New
	}
	err = filepath.WalkDir(v.Dir, func(file string, entry fs.DirEntry, err error) error {
		path := strings.TrimPrefix(file, v.Dir+"/")
		switch {
		case err != nil: // the file was just deleted, or is ignored and unreadable
			return nil
		case entry.IsDir() && safefs.IsDotGit(entry.Name()):
			return fs.SkipDir
		}
		_, isTracked := slices.BinarySearch(tracked, path)
		differs := !edits[path].IsZero() || isTracked && filters.Of(path) != "" || !isTracked && isMarkdown(entry.Name())
		if !differs || !entry.Type().IsRegular() || !safefs.ValidPath(path) {
			return nil
		}
		if info, err := entry.Info(); err != nil || info.Size() > git.VaultLimits().Object {
			return err
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		id, err := batch.PutBlob(data)
		edits[path] = git.Entry{Mode: max(edits[path].Mode, filemode.Regular), ID: id}
		return err
	})
	if err != nil {
		return git.ID{}, err
	}
	return batch.CommitEdits(head, edits, "")
}
