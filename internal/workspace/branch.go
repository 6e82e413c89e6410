package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// Branch is where some of a guest's commits have arrived. Scripts depend on its JSON.
type Branch struct {
	// Repo is "." or the folder of a submodule.
	Repo   string `json:"repo"`
	Name   string `json:"name"`
	Commit string `json:"commit"`
}

func (r *review) repoOf(tip wire.Tip) (repo, bool) {
	at := slices.IndexFunc(r.repos, func(r repo) bool { return r.path == string(tip.Repo) && r.Exotic() == "" })
	if _, err := git.ParseID(tip.Commit); at < 0 || err != nil {
		return repo{}, false
	}
	return r.repos[at], true
}

// maxBranches is how many one apply makes.
const maxBranches = 100

// commitLimits bound what a guest can send at once.
func commitLimits(tree git.WorkTree) git.Limits {
	limits := git.VaultLimits()
	limits.Bundle, limits.Objects, limits.Object, limits.Expanded = 1<<30, 1_000_000, 128<<20, 64<<30
	limits.Partial, limits.SmallCommits = tree.IsPartial(), true
	return limits
}

// makeBranch adds the commits to the repository by way of a quarantine.
func (r *review) makeBranch(ctx context.Context, tip wire.Tip) (Branch, error) {
	tree, _ := r.repoOf(tip)
	id, _ := git.ParseID(tip.Commit)
	branch := Branch{Repo: filepath.Clean(tree.path), Commit: id.String()}
	objects, err := tree.OpenObjects()
	if err != nil {
		return branch, err
	}
	defer objects.Close()
	batch := objects.NewBatch()
	defer batch.Discard()
	_, err = converse(ctx, r.Workspace, wire.FetchCommits, tip, func(l *line) error {
		sent, err := batch.Receive(ctx, l.in, commitLimits(tree.WorkTree))
		if err == nil && sent != id {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Join(tree.CommonDir, "objects", "pack"), 0o777), batch.Keep())
	}
	if err == nil {
		branch.Name, err = setBranch(tree.WorkTree, objects, branchName(r.Name, tip.Branch), id)
	}
	if err != nil {
		return branch, hint.With(fmt.Errorf("the commits of %s cannot come home: %w", r.Name, err), "put that right and apply again, or take them out with `git format-patch`")
	}
	return branch, nil
}

// branchName makes a name that git takes of one that the guest chose.
func branchName(sandbox, branch string) string {
	words := strings.FieldsFunc(fmt.Sprintf("%s %.100s", sandbox, branch), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_'
	})
	return strings.Join(words, "-")
}

// setBranch returns the branch that it has set to id. It moves one only forward, and
// none that is checked out; else it takes the next number.
func setBranch(tree git.WorkTree, objects *git.Repo, name string, id git.ID) (string, error) {
	const heads = "refs/heads/"
	refs, err := tree.Refs()
	if err != nil {
		return "", err
	}
	stem := "sandbox/" + name
	if refs[heads+"sandbox"] != "" { // a branch cannot be a folder too
		stem = "sandbox-" + name
	}
	for n, name := 2, stem; ; n, name = n+1, fmt.Sprint(stem, "-", n) {
		old, _ := git.ParseID(refs[heads+name])
		if old == id {
			return name, nil
		}
		// A shallow history can end before the answer, which is then no.
		if isAhead, _ := objects.Contains(id, old); isAhead && !tree.IsCheckedOut(heads+name) {
			return name, tree.MoveBranch(heads+name, refs[heads+name], id)
		}
	}
}
