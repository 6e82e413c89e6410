package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// Forgetting is what [Vault.Forget] would erase. Scripts depend on its JSON.
type Forgetting struct {
	// Files are erased entirely, in every version.
	Files []ForgottenFile `json:"files"`
	// Lines are erased from files that stay.
	Lines []forget.Line `json:"lines"`
	// Commits counts the commits that lose their message, because they wrote or quote
	// erased content.
	Commits int `json:"commits"`
	// Links is the lines of other notes that link to a forgotten note. They stay.
	Links []notes.Place `json:"links"`
	// Related is the copies of a forgotten note, and the other files in the folder of an _index.md. They stay.
	Related []string `json:"related"`
	// Unsearched is the files whose history a git filter has made unreadable.
	Unsearched []string `json:"unsearched"`
	// Skipped is the files that no commit can hold, such as those that are too large. They stay.
	Skipped []string `json:"skipped"`

	rule forget.Rule
	// makeRule made the rule while the vault was at head, and can make it again.
	makeRule ruleMaker
	head     git.ID
}

type ruleMaker func(batch *git.Batch, work git.ID) (forget.Rule, error)

// ForgottenFile is a file that is erased entirely.
type ForgottenFile struct {
	Path string `json:"path"`
	// Present is false for a file that is only in the history.
	Present bool `json:"present"`
}

// IsEmpty reports whether there is nothing to erase.
func (f Forgetting) IsEmpty() bool { return len(f.Files)+len(f.Lines)+f.Commits == 0 }

// FindTexts returns what forgetting the texts would erase, and changes nothing.
func (v *Vault) FindTexts(ctx context.Context, texts []string) (Forgetting, error) {
	var files []git.Change
	found, err := v.preview(ctx, func(batch *git.Batch, work git.ID) (_ forget.Rule, err error) {
		if files, err = batch.DiffCommits(git.ID{}, work); err != nil {
			return forget.Rule{}, err
		}
		return forget.Texts(texts)
	})
	if err != nil {
		return found, err
	}
	status, err := v.Repo.Status(ctx)
	found.Skipped = append(found.Skipped, status.Skipped...)
	filters := v.Repo.Filters()
	for _, file := range files {
		if filters.Of(file.Path) != "" {
			found.Unsearched = append(found.Unsearched, file.Path)
		}
	}
	return found, err
}

// FindNote returns what forgetting a note would erase, and changes nothing. The note
// may have been deleted. The result is empty if the note is already forgotten.
func (v *Vault) FindNote(ctx context.Context, name string) (Forgetting, error) {
	index, err := notes.Load(v.Dir)
	if err != nil {
		return Forgetting{}, err
	}
	path, unknown := index.Find(name)
	if unknown != nil && !errors.Is(unknown, notes.ErrNoNote) {
		return Forgetting{}, unknown
	}
	found, err := v.preview(ctx, func(batch *git.Batch, work git.ID) (_ forget.Rule, err error) {
		if unknown != nil {
			if path, err = lastPathOf(batch.Objects, work, name); err != nil {
				return forget.Rule{}, err
			}
		}
		if strings.HasPrefix(path, forget.Dir+"/") {
			return forget.Rule{}, hint.With(fmt.Errorf("%s is a record of forgetting", path), "it must stay, for the clones that have not synced yet")
		}
		return forget.Note(ctx, batch, work, name, path)
	})
	if err != nil {
		return found, err
	}
	if unknown == nil {
		page, _ := index.Show(path) // an attachment has none
		found.Links = append(found.Links, page.Backlinks...)
		for _, other := range index.Related(path) {
			if !slices.ContainsFunc(found.Files, func(f ForgottenFile) bool { return f.Path == other }) {
				found.Related = append(found.Related, other)
			}
		}
	}
	known, err := readState(v.Dir)
	if err == nil && found.IsEmpty() && !slices.ContainsFunc(known.Forgotten, func(r forget.Rule) bool { return r.Names(name) }) {
		err = unknown
	}
	return found, err
}

// lastPathOf returns the most recently changed file in history with that name or path, or "".
func lastPathOf(objects git.Objects, tip git.ID, name string) (path string, err error) {
	err = objects.Log(tip, func(c git.Commit) (bool, error) {
		changes, err := objects.DiffCommits(append(c.Parents, git.ID{})[0], c.ID)
		if at := slices.IndexFunc(changes, func(c git.Change) bool { return c.Path == name || strings.EqualFold(notes.Name(c.Path), name) }); at >= 0 {
			path = changes[at].Path
		}
		return path == "", err
	})
	return path, err
}

func (v *Vault) preview(ctx context.Context, makeRule ruleMaker) (Forgetting, error) {
	found := Forgetting{Files: []ForgottenFile{}, Lines: []forget.Line{}, Links: []notes.Place{}, Related: []string{}, Unsearched: []string{}, Skipped: []string{}}
	if err := v.Repo.CheckBranch(); err != nil { // the record must reach the remote
		return found, err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	head, err := v.Repo.Head()
	if err != nil {
		return found, err
	}
	work, err := v.commitWorkTree(ctx, batch, head)
	if err != nil {
		return found, err
	}
	found.makeRule, found.head = makeRule, head
	if found.rule, err = makeRule(batch, work); err != nil {
		return found, err
	}
	e := newErasure(batch, forget.Rules{found.rule})
	if _, err := batch.PlanRewrite(ctx, e.Rewriter); err != nil {
		return found, err
	}
	found.Commits = e.Commits // before rewriting work, which is not one of the user's commits
	_, changes, err := e.plan(ctx, work)
	if err != nil {
		return found, err
	}
	present := map[string]bool{}
	for _, c := range changes {
		if present[c.Path] = c.New.IsZero(); c.New.IsZero() {
			continue
		}
		lines, err := e.LinesOf(c.Path, c.Old)
		if err != nil {
			return found, err
		}
		for _, line := range lines {
			found.Lines = append(found.Lines, line)
			delete(e.Lines, forget.Line{Path: line.Path, Text: line.Text})
		}
	}
	found.Lines = append(found.Lines, slices.SortedFunc(maps.Keys(e.Lines), func(a, b forget.Line) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Text, b.Text))
	})...)
	for i, line := range found.Lines {
		found.Lines[i].Text = v.Mask(ctx, line.Text)
	}
	for _, path := range slices.Sorted(maps.Keys(e.Files)) {
		found.Files = append(found.Files, ForgottenFile{path, present[path]})
	}
	return found, nil
}

// Forget erases what was found from the vault's files and from all of its history,
// and commits a record that makes the remote, other clones and guests do the same.
// If it is killed, the next Open completes it.
func (v *Vault) Forget(ctx context.Context, found Forgetting) error {
	lock, err := flock.Wait(ctx, ownFile(v.Dir, "sync.lock"), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	if head, err := v.Repo.Head(); err != nil {
		return err
	} else if head != found.head && found.rule.Uncommitted { // the note may have been committed since
		if found, err = v.preview(ctx, found.makeRule); err != nil {
			return err
		}
	}
	return v.eraseAndRecord(ctx, forget.Rules{found.rule})
}

// OtherRemotes returns the remotes that the vault has used, apart from its own.
func (v *Vault) OtherRemotes() ([]string, error) {
	known, err := readState(v.Dir)
	own, _ := v.location("", known) // it may have none
	return slices.DeleteFunc(slices.Sorted(maps.Keys(known.Seen)), func(location string) bool { return location == own }), err
}

// HasForgotten reports whether the vault has ever erased something.
func (v *Vault) HasForgotten() (bool, error) {
	known, err := readState(v.Dir)
	return len(known.Forgotten) > 0, err
}
