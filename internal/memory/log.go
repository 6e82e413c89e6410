package memory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
)

// Revision is a commit as Log reports it.
type Revision struct {
	Commit  string    `json:"commit"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author"`
	By      Mark      `json:"by,omitzero"`
	Message string    `json:"message"`
	Changes []Change  `json:"changes"`
}

func revisionOf(c git.Commit, changes []git.Change) Revision {
	return Revision{c.ID.String(), c.Author.When, c.Author.Name, markOf(c.Author), strings.TrimSpace(c.Message), changesOf(changes)}
}

// firstParent is zero for the commit that starts a history.
func firstParent(c git.Commit) git.ID { return append(c.Parents, git.ID{})[0] }

// LogOptions select commits. The zero value selects all.
type LogOptions struct {
	// Note selects the commits that changed this note, following renames, even if it is deleted.
	Note string
	// By selects the commits of a sandbox, an agent or a person.
	By    string
	Limit int
}

// Log returns commits, newest first. Merges only repeat other commits and are left
// out, unless they bring in a merge that a guest made: see [mergeAs].
func (v *Vault) Log(ctx context.Context, options LogOptions) ([]Revision, error) {
	name, limit := options.Note, options.Limit
	head, err := v.Repo.Head()
	if err != nil {
		return nil, err
	}
	var paths []string
	var unknown error
	if name != "" {
		index, err := notes.Load(v.Dir)
		if err != nil {
			return nil, err
		}
		p, err := index.Find(name)
		if err != nil && !errors.Is(err, notes.ErrNoNote) {
			return nil, err
		}
		paths, unknown = []string{p}, err
	}
	follows := func(c git.Change) bool {
		return slices.Contains(paths, c.Path) || unknown != nil && (c.Path == name || strings.EqualFold(notes.Name(c.Path), name))
	}
	revisions, noSuchNote := []Revision{}, unknown
	err = v.Repo.Log(head, func(c git.Commit) (bool, error) {
		wanted := options.By == "" || isBy(c.Author, options.By)
		if len(c.Parents) > 1 && markOf(c.Committer).IsZero() || !wanted && name == "" {
			return true, context.Cause(ctx)
		}
		changes, err := v.Repo.DiffCommits(firstParent(c), c.ID)
		if err != nil {
			return false, err
		}
		at := slices.IndexFunc(changes, follows)
		if at >= 0 && changes[at].Old.IsZero() {
			removed := slices.DeleteFunc(slices.Clone(changes), func(c git.Change) bool { return !c.New.IsZero() })
			before, err := merge.Closest(v.Repo.Objects, changes[at].Path, changes[at].New, removed)
			if err != nil {
				return false, err
			} else if before >= 0 {
				paths = append(paths, removed[before].Path)
			}
		}
		if at >= 0 {
			noSuchNote = nil
		}
		if wanted && (at >= 0 || name == "") {
			revisions = append(revisions, revisionOf(c, changes))
		}
		return limit == 0 || len(revisions) < limit, context.Cause(ctx)
	})
	return revisions, cmp.Or(err, noSuchNote)
}
