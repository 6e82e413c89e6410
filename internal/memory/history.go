package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// Change is what happened to a file.
type Change struct {
	Path string `json:"path"`
	Kind string `json:"kind"` // "added", "modified" or "deleted"
}

func changesOf(diff []git.Change) []Change {
	changes := make([]Change, len(diff))
	for i, c := range diff {
		switch changes[i] = (Change{c.Path, "modified"}); {
		case c.Old.IsZero():
			changes[i].Kind = "added"
		case c.New.IsZero():
			changes[i].Kind = "deleted"
		}
	}
	return changes
}

// Committed is the result of Commit. Changes is empty if there was nothing to commit.
type Committed struct {
	Head    string   `json:"head"`
	Changes []Change `json:"changes"`
	Skipped []string `json:"skipped"` // links, oversized files and other things that a vault does not keep
	work    git.Status
}

// Commit commits every pending edit. The default message names the notes. Like every
// method that commits, it fails with [ErrSecret] rather than commit a secret.
func (v *Vault) Commit(ctx context.Context, message string) (result Committed, err error) {
	err = v.Repo.Update(ctx, func(t *git.Txn) (err error) {
		result, err = v.commit(ctx, t, message)
		return err
	})
	return result, err
}

func (v *Vault) commit(ctx context.Context, t *git.Txn, message string) (Committed, error) {
	status, err := t.Commit(ctx, func(objects git.Objects, changes []git.Change) (string, error) {
		// Mask the default message, which may name a deleted file that has a secret in its name.
		message := cmp.Or(strings.TrimSpace(message), v.Mask(ctx, describe(changes)))
		return message, v.secretSet(ctx).check(objects, changes, message)
	})
	return Committed{git.HexOrEmpty(t.Head), changesOf(status.Changes), append([]string{}, status.Skipped...), status}, err
}

func describe(changes []git.Change) string {
	const most = 3
	var names []string
	for _, c := range changes[:min(len(changes), most)] {
		names = append(names, notes.Name(c.Path))
	}
	if len(changes) > most {
		return fmt.Sprintf("Update %s and %d more", strings.Join(names, ", "), len(changes)-most)
	}
	return "Update " + strings.Join(names, ", ")
}

// Conflict is a conflict copy: a second version of a file, kept until someone deletes it.
type Conflict struct {
	Path string `json:"path"`
	Copy string `json:"copy"`
}

func conflictsAmong(paths []string) []Conflict {
	conflicts := []Conflict{}
	for _, p := range paths {
		if original, ok := git.ConflictOf(p); ok {
			conflicts = append(conflicts, Conflict{original, p})
		}
	}
	return conflicts
}

// Status is what a vault has not yet committed, pushed or resolved.
type Status struct {
	Dir       string     `json:"dir"`
	Head      string     `json:"head"`
	Files     int        `json:"files"`
	Changes   []Change   `json:"changes"` // not committed
	Skipped   []string   `json:"skipped"`
	Conflicts []Conflict `json:"conflicts"`
	Remote    string     `json:"remote"`
	Unpushed  int        `json:"unpushed"`        // commits that the remote lacked when last seen
	Synced    time.Time  `json:"synced,omitzero"` // when that was
	// Encrypted says that the remote was encrypted at that time.
	Encrypted bool `json:"encrypted"`
	// Refused lists the git features in use that block a push, and how to fix each.
	Refused []Refusal `json:"refused"`
}

// Refusal is a git feature that a vault does not support.
type Refusal struct {
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
}

// Status neither writes nor reaches the remote.
func (v *Vault) Status(ctx context.Context) (Status, error) {
	work, err := v.Repo.Status(ctx)
	if err != nil {
		return Status{}, err
	}
	paths := work.Paths()
	status := Status{Dir: v.Dir, Head: git.HexOrEmpty(work.Head), Files: len(paths), Changes: changesOf(work.Changes),
		Skipped: append([]string{}, work.Skipped...), Conflicts: conflictsAmong(paths)}
	status.Refused = []Refusal{}
	for _, err := range []error{v.Repo.CheckBranch(), v.Repo.Filters().CheckCommit(work.Changes), v.Repo.CheckWhole(work)} {
		if err != nil {
			status.Refused = append(status.Refused, Refusal{err.Error(), hint.Of(err)})
		}
	}
	err = v.compareRemote(&status, work.Head)
	return status, err
}

// Unpushed returns Status.Remote and Status.Unpushed, without scanning the work tree.
func (v *Vault) Unpushed() (remote string, commits int, err error) {
	var status Status
	head, err := v.Repo.Head()
	if err == nil {
		err = v.compareRemote(&status, head)
	}
	return status.Remote, status.Unpushed, err
}

// compareRemote fills in what status says of the remote.
func (v *Vault) compareRemote(status *Status, head git.ID) error {
	s, err := readState(v.Dir)
	if err != nil {
		return err
	}
	if status.Remote, err = v.location("", s); errors.Is(err, ErrNoRemote) {
		return nil
	} else if err != nil {
		return err
	}
	seen := s.Seen[status.Remote]
	history, err := v.Repo.Compare(head, v.unlessPruned(seen.head()))
	status.Unpushed, status.Synced, status.Encrypted = len(history.Ahead), seen.When, seen.Token != ""
	return err
}

// unlessPruned returns id, or zero if git has pruned that commit.
func (v *Vault) unlessPruned(id git.ID) git.ID {
	if v.Repo.Has(id) {
		return id
	}
	return git.ID{}
}
