package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
)

// resolve finds a commit in the history of head by an ID prefix, or as HEAD. Either
// may be followed by ~N, for the Nth ancestor.
func (v *Vault) resolve(ctx context.Context, head git.ID, name string) (git.Commit, error) {
	const shortest = 4
	unknown := hint.With(fmt.Errorf("no commit is called %q", name), "`sandbox memory log` lists them; `sandbox memory pull` fetches those of other machines")
	start, back, hasTilde := strings.Cut(name, "~")
	steps, err := strconv.ParseUint(back, 10, 31)
	if back == "" && hasTilde {
		steps = 1
	} else if hasTilde && err != nil {
		return git.Commit{}, unknown
	}
	var found []git.ID
	if prefix := strings.ToLower(start); start == "HEAD" {
		found = []git.ID{head}
	} else if len(prefix) >= shortest && strings.Trim(prefix, "0123456789abcdef") == "" {
		err := v.Repo.Log(head, func(c git.Commit) (bool, error) {
			if strings.HasPrefix(c.ID.String(), prefix) {
				found = append(found, c.ID)
			}
			return true, context.Cause(ctx)
		})
		if err != nil {
			return git.Commit{}, err
		}
	}
	if len(found) > 1 {
		return git.Commit{}, hint.With(fmt.Errorf("%d commits start with %s", len(found), start), "give more digits; `sandbox memory log --json` has them all")
	}
	c, err := v.Repo.Commit(append(found, git.ID{})[0])
	for ; steps > 0 && err == nil && !c.ID.IsZero(); steps-- {
		c, err = v.Repo.Commit(firstParent(c))
	}
	if err == nil && c.ID.IsZero() {
		err = unknown
	}
	return c, err
}

// Writers returns the values for LogOptions.By that match recent commits, sorted.
func (v *Vault) Writers() ([]string, error) {
	const most = 2000
	head, err := v.Repo.Head()
	if err != nil {
		return nil, err
	}
	names, read := map[string]bool{}, 0
	err = v.Repo.Log(head, func(c git.Commit) (bool, error) {
		if m := markOf(c.Author); m.IsZero() {
			names[c.Author.Name] = true
		} else {
			names[m.Sandbox], names[m.Agent] = true, true
		}
		read++
		return read < most, nil
	})
	return slices.Sorted(maps.Keys(names)), err
}

// Pin replaces each name that starts with HEAD by its commit ID, so that it means
// the same commit after a pull, or after pending edits are committed.
func (v *Vault) Pin(ctx context.Context, names []string) ([]string, error) {
	head, err := v.Repo.Head()
	names = slices.Clone(names)
	for i, name := range names {
		if err == nil && strings.HasPrefix(name, "HEAD") {
			var c git.Commit
			c, err = v.resolve(ctx, head, name)
			names[i] = c.ID.String()
		}
	}
	return names, err
}
