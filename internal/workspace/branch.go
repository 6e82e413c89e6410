package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Branch is a host branch that holds a guest's commits. Scripts depend on its JSON.
type Branch struct {
	// Repo is "." or the folder of a submodule.
	Repo   string `json:"repo"`
	Name   string `json:"name"`
	Commit string `json:"commit"`
	// Uncommitted says that Commit holds the work that the guest had not committed.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// WithoutHostEdits are the files in which the guest had committed the host's uncommitted edits, and
	// the user's untracked files that it has edited. The branch omits the user's part.
	WithoutHostEdits []string `json:"without_your_edits,omitempty"`
	// TooLarge and Unencrypted are changes that the branch omits. Unencrypted ones are to files
	// that the host's git would have encrypted.
	TooLarge    []string `json:"too_large,omitempty"`
	Unencrypted []string `json:"unencrypted,omitempty"`
	// Instead is the usual branch name, if that branch could not be used because it has other
	// commits or is checked out.
	Instead string `json:"instead_of,omitempty"`
	// IsCheckedOut says that it has the guest's HEAD and files, rather than another branch of the guest's.
	IsCheckedOut bool `json:"-"`

	// isPartial reports that the branch lacks part of an untracked file that the guest has edited.
	isPartial bool
}

func (b Branch) isWhole() bool { return len(b.TooLarge)+len(b.Unencrypted) == 0 && !b.isPartial }

func (s *session) repoOfTip(tip wire.Tip) *hostRepo {
	repos := s.sharedRepos()
	at := slices.IndexFunc(repos, func(r *hostRepo) bool { return r.Path == string(tip.Repo) })
	if at < 0 || git.IDOrZero(tip.Commit).IsZero() {
		return nil
	}
	return repos[at]
}

// maxBranches is the most branches that one command makes.
const maxBranches = 100

// makeBranches makes a branch of each tip, and goes on after one that fails.
func (rv *review) makeBranches(ctx context.Context, tips []wire.Tip) (branches []Branch, err error) {
	if left := len(tips) - maxBranches; left > 0 {
		tooMany := fmt.Errorf("one command brings at most %d branches, which leaves %d in %s", maxBranches, left, rv.Name)
		tips, err = tips[:maxBranches], hint.With(tooMany, "repeat it")
	}
	for _, tip := range tips {
		branch, failure := rv.makeBranch(ctx, rv.repoOfTip(tip), tip, false)
		if err = errors.Join(err, failure); failure == nil {
			branches = append(branches, branch)
		}
	}
	return branches, err
}

// makeBranch imports the commits of tip through a quarantine, and points a branch at them.
// withUncommitted, which is only for the guest's HEAD, adds a commit of the uncommitted work.
// If there is no work, it makes no branch and returns an empty name.
func (rv *review) makeBranch(ctx context.Context, r *hostRepo, tip wire.Tip, withUncommitted bool) (branch Branch, err error) {
	defer func() {
		if err != nil && hint.Of(err) == "" {
			err = hint.With(fmt.Errorf("the commits of %s cannot come home: %w", rv.Name, err), "put that right and repeat the command, or take them out with `git format-patch`")
		}
	}()
	a, err := rv.newImport(r)
	if err != nil {
		return branch, err
	}
	defer a.batch.Discard()
	made := branchRecord{Committed: tip.Commit}
	if tip.Commit != "" {
		cleaned, err := a.receive(ctx, git.IDOrZero(tip.Commit))
		if made.Committed = cleaned.String(); err != nil {
			return branch, err
		}
	}
	id, tooLarge := git.IDOrZero(made.Committed), []string(nil)
	if withUncommitted {
		if id, tooLarge, err = rv.commitUncommitted(ctx, a, id); err != nil {
			return branch, err
		}
	}
	branch = Branch{Repo: filepath.Clean(r.Path), Commit: id.String(), Uncommitted: git.HexOrEmpty(id) != made.Committed, WithoutHostEdits: slices.Sorted(maps.Keys(a.stripped))}
	branch.TooLarge, branch.Unencrypted, branch.isPartial = tooLarge, slices.Sorted(maps.Keys(a.unencrypted)), a.isPartial
	if id == r.guestBase && tip.Branch == "" {
		return branch, nil
	}
	if err := a.keep(id); err != nil {
		return branch, err
	}
	var replaceable branchRecord
	if tip.Branch == "" {
		replaceable = rv.LastBranch[r.Path]
	}
	// An apply after a fetch keeps the fetched branch, including its commit of uncommitted
	// work.
	if !withUncommitted && replaceable.Committed == made.Committed && r.refs[protocol.BranchPrefix+replaceable.Name] == replaceable.Commit {
		branch.Name, branch.Commit = replaceable.Name, replaceable.Commit
		return branch, nil
	}
	// If the host has committed the earlier work in another form, the branch may be
	// overwritten.
	for earlier, b := range rv.Imported {
		if b.As == replaceable.Committed && rv.isMergedOnHost(r, git.IDOrZero(earlier)) {
			replaceable.Committed = ""
		}
	}
	if branch.Name, branch.Instead, err = r.setBranch(branchName(rv.Name, tip.Branch), id, replaceable); err != nil {
		return branch, err
	}
	if from := r.guestBase; tip.Commit != git.HexOrEmpty(from) {
		if tip.Branch != "" {
			from = r.mergeBase(from, id)
		}
		rv.Imported[tip.Commit] = importedCommit{As: made.Committed, Base: git.HexOrEmpty(from)}
	}
	if made.Name, made.Commit = branch.Name, branch.Commit; tip.Branch == "" {
		if withUncommitted && branch.isWhole() {
			made.Changes = rv.changesDigest(r)
		}
		rv.LastBranch[r.Path] = made
	}
	return branch, nil
}

// branchName turns a name that the guest chose into one that git accepts.
func branchName(sandbox, branch string) string {
	words := strings.FieldsFunc(fmt.Sprintf("%s %.100s", sandbox, branch), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_'
	})
	return strings.Join(words, "-")
}

// setBranch points a branch at id, and returns its name. It never moves a branch that is
// checked out. It moves others only forward, except that it may drop the commit of uncommitted
// work that it last added above last.Committed. If the usual branch cannot move, it uses the
// next free number and also returns the usual name.
func (r *hostRepo) setBranch(name string, id git.ID, last branchRecord) (set, instead string, err error) {
	refs, err := r.Refs()
	if err != nil {
		return "", "", err
	}
	stem := "sandbox/" + name
	if refs[protocol.BranchPrefix+"sandbox"] != "" { // a branch cannot be a folder too
		stem = "sandbox-" + name
	}
	for n, name := 2, stem; ; n, name = n+1, fmt.Sprint(stem, "-", n) {
		old := git.IDOrZero(refs[protocol.BranchPrefix+name])
		if old == id {
			return name, instead, nil
		}
		if name == last.Name && refs[protocol.BranchPrefix+name] == last.Commit {
			old = git.IDOrZero(last.Committed)
		}
		if r.contains(id, old) && !r.IsCheckedOut(protocol.BranchPrefix+name) {
			return name, instead, r.MoveBranch(protocol.BranchPrefix+name, refs[protocol.BranchPrefix+name], id)
		}
		instead = stem
	}
}
