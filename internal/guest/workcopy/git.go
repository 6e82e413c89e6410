package workcopy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// clone is a repository in a guest. Unlike the host, a guest may run git, and does so for
// anything beyond copying files.
type clone struct{ git.WorkTree }

func (g server) clone(repo wire.String) (clone, bool) {
	tree, ok := git.WorkTreeAt(filepath.Join(g.dir, string(repo)), os.Getenv)
	return clone{tree}, ok
}

func (c clone) run(stdin string, stdout io.Writer, args ...string) error {
	var stderr strings.Builder
	cmd := exec.Command("git", append([]string{"-c", "safe.directory=*", "-c", "core.hooksPath=/dev/null", "--literal-pathspecs"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Top, strings.NewReader(stdin), stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git: %w: %s", err, strings.TrimSpace(stderr.String()))
	}
	return nil
}

func (c clone) git(args ...string) error { return c.run("", nil, args...) }

func (c clone) output(stdin string, args ...string) (string, error) {
	var out strings.Builder
	err := c.run(stdin, &out, args...)
	return out.String(), err
}

func (c clone) file(name string) string { return filepath.Join(c.GitDir, name) }

func (c clone) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, err := os.Stat(c.file(name)); return err == nil })
}

// refState reads a stored RefState. After an error, the result is empty but usable.
func (c clone) refState(name string) (protocol.RefState, error) {
	p, err := durable.ReadJSON[protocol.RefState](c.file(name), protocol.RefStateVersion)
	if err != nil {
		p = protocol.RefState{}
	}
	if p.Refs == nil {
		p.Refs = map[string]string{}
	}
	return p, err
}

// revListInput returns the input that makes `git rev-list` list what tips have and others
// lack.
func revListInput(tips, others []string) string {
	return strings.Join(tips, "\n") + "\n^" + strings.Join(append(slices.Clip(others), git.EmptyTree), "\n^") + "\n"
}

// repoPosition describes the repository's HEAD. It also returns the commits in HEAD's history
// that are not the host's.
func (g server) repoPosition(q wire.RepoQuery) (s wire.HeadState, own []string) {
	c, ok := g.clone(q.Repo)
	if _, err := exec.LookPath("git"); err != nil || !ok || !c.hasAny(protocol.HostRefsFile) {
		return s, nil
	}
	refs, err := c.Refs()
	if err != nil {
		return s, nil
	}
	// An unreadable file yields no refs, so no commit is mistaken for the host's.
	host, _ := c.refState(protocol.HostRefsFile)
	followed, _ := c.refState(protocol.FollowedRefsFile)
	s = wire.HeadState{Present: true, Head: wire.String(c.Head()), Followed: wire.String(followed.Head), Commit: refs["HEAD"], Busy: c.IsMerging()}
	if branch, ok := strings.CutPrefix(string(q.HostHead), "ref: "); ok && s.Head != q.HostHead && (refs[branch] != followed.Refs[branch] || c.IsCheckedOut(branch)) {
		s.Target = refs[branch]
	}
	known := slices.Clone(q.Known)
	for _, sent := range []protocol.RefState{host, followed} {
		for name, id := range sent.Refs {
			if name != "HEAD" && !protocol.IsSandboxBranch(name) {
				known = append(known, id)
			}
		}
	}
	if s.Commit == "" {
		return s, nil
	}
	if s.Bases = []string{s.Commit}; !s.Busy && slices.Contains(known, s.Commit) {
		return s, nil
	}
	merging, _ := os.ReadFile(c.file("MERGE_HEAD"))
	tips := append(strings.Fields(string(merging)), s.Commit)
	listed, err := c.output(revListInput(tips, known), "rev-list", "--boundary", "--ignore-missing", "--stdin")
	if err != nil {
		return wire.HeadState{}, nil
	}
	s.Bases = nil
	for id := range strings.FieldsSeq(listed) {
		if base, ok := strings.CutPrefix(id, "-"); ok {
			s.Bases = append(s.Bases, base)
		} else {
			own = append(own, id)
		}
	}
	s.Bases = append(slices.DeleteFunc(tips, func(id string) bool { return slices.Contains(own, id) }), s.Bases[:min(len(s.Bases), protocol.MaxBases)]...)
	return s, own
}

// flagVersions sets FlagCommitted or FlagApplied on the changed files that come from the
// guest's own commits. own lists those commits in HEAD's history.
func (c clone) flagVersions(changed []filetree.File, q wire.RepoQuery, s wire.HeadState, own []string) {
	objects, err := c.OpenObjects()
	if err != nil {
		return
	}
	defer objects.Close()
	// visit calls show for each changed file that the commit also changes.
	visit := func(id string, show func(f *filetree.File, change git.Change)) {
		if commit, err := objects.Commit(git.IDOrZero(id)); err == nil && len(commit.Parents) == 1 {
			changes, _ := objects.DiffCommits(commit.Parents[0], commit.ID)
			for _, change := range changes {
				if i, ok := slices.BinarySearchFunc(changed, filetree.File{Path: string(q.Repo) + change.Path}, filetree.ByPath); ok {
					show(&changed[i], change)
				}
			}
		}
	}
	var applied []string
	if q.Applied != "" {
		listed, _ := c.output(revListInput([]string{q.Applied}, q.Known), "rev-list", fmt.Sprint("-", protocol.HistoryDepth), "--ignore-missing", "--stdin")
		applied = strings.Fields(listed)
	}
	for _, id := range applied {
		visit(id, func(f *filetree.File, change git.Change) {
			if f.Entry == change.New {
				f.Stamp |= protocol.FlagApplied
			}
		})
	}
	tip, _ := objects.Commit(git.IDOrZero(s.Commit))
	for _, id := range own[:min(len(own), protocol.HistoryDepth)] {
		if !slices.Contains(applied, id) {
			visit(id, func(f *filetree.File, change git.Change) {
				if committed, _ := objects.EntryAt(tip.Tree, change.Path); committed == f.Entry {
					f.Stamp = protocol.FlagCommitted
				}
			})
		}
	}
}

// newTips returns the branches and tags that have commits which are not the host's.
func newTips(r filetree.Repo) (tips []wire.Tip, err error) {
	c := clone{r.WorkTree}
	host, err := c.refState(protocol.HostRefsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the guest made it, so it has no counterpart
	}
	followed, _ := c.refState(protocol.FollowedRefsFile)
	refs, err := c.Refs()
	if err != nil {
		return nil, err
	}
	known := slices.AppendSeq(slices.Collect(maps.Values(host.Refs)), maps.Values(followed.Refs))
	isKnown := map[string]bool{}
	for _, id := range known {
		isKnown[id] = true
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) { // which begins with HEAD
		short := strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/tags/")
		if name == "HEAD" {
			short = ""
		}
		if short == name || isKnown[refs[name]] {
			continue
		}
		commit, err := c.output(revListInput([]string{refs[name]}, known), "rev-list", "-1", "--ignore-missing", "--stdin")
		if err != nil {
			commit = refs[name] // the fetch reports the error, and the files can still be applied
		}
		if commit = strings.TrimSpace(commit); commit != "" {
			tips, known = append(tips, wire.Tip{Repo: wire.String(r.Path), Branch: short, Commit: commit}), append(known, commit)
		}
	}
	return tips, nil
}

// changedWorkTrees returns the linked work trees that have uncommitted changes.
func changedWorkTrees(r filetree.Repo) (dirs []string) {
	links, _ := filepath.Glob(filepath.Join(r.GitDir, "worktrees", "*", "gitdir"))
	for _, link := range links[:min(len(links), protocol.MaxNamed)] {
		target, _ := os.ReadFile(link)
		if tree, ok := git.WorkTreeAt(filepath.Dir(strings.TrimSpace(string(target))), os.Getenv); ok {
			if status, _ := (clone{tree}).output("", "status", "--porcelain"); status != "" {
				dirs = append(dirs, tree.Top)
			}
		}
	}
	return dirs
}

// hasStash reports whether the guest has a stash, which must be its own because the host's is
// not sent. During a merge or a rebase, git keeps uncommitted work in a stash that has no ref.
func hasStash(r filetree.Repo) bool {
	refs, _ := r.Refs() // newTips reports any error
	return refs["refs/stash"] != "" || clone{r.WorkTree}.hasAny("MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash")
}

func (g server) fetchCommits(s *wire.Stream, tip wire.Tip) (wire.None, error) {
	var held []string
	if err := protocol.ReceiveJSON(protocol.NewConn(s), &held); err != nil {
		return wire.None{}, err
	}
	c, _ := g.clone(tip.Repo)
	objects, err := c.output(revListInput([]string{tip.Commit}, held), "rev-list", "--objects", "--ignore-missing", "--stdin")
	if err != nil {
		return wire.None{}, err
	}
	// `git bundle` takes only a ref, which may have moved by now.
	out := s.Writer()
	if _, err = fmt.Fprintf(out, "# v2 git bundle\n%s HEAD\n\n", tip.Commit); err == nil {
		err = c.run(objects, out, "pack-objects", "--quiet", "--stdout")
	}
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, s.Send(wire.End, nil)
}
