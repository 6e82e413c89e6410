package workspace

import (
	"bytes"
	"cmp"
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

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// clone is a repository in a guest. Unlike the host, a guest may run git, and
// does so once there is more to do than copy.
type clone struct{ git.WorkTree }

const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

func (c clone) run(stdin string, stdout io.Writer, args ...string) error {
	var stderr strings.Builder
	cmd := exec.Command("git", append([]string{"-c", "safe.directory=*", "-c", "core.hooksPath=/dev/null"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Top, strings.NewReader(stdin), stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return nil
}

func (c clone) git(args ...string) error { return c.run("", nil, args...) }

// position returns one without refs along with an error.
func (c clone) position(name string) (position, error) {
	p, err := durable.ReadJSON[position](filepath.Join(c.GitDir, name), positionVersion)
	if err != nil {
		p = position{}
	}
	if p.Refs == nil {
		p.Refs = map[string]string{}
	}
	return p, err
}

// follow moves the repository in dir to where the host's stands, as far as the
// guest has not moved it. Each step may be repeated.
func follow(dir string) error {
	for _, needed := range []string{"objects", "refs/heads"} {
		if err := os.MkdirAll(filepath.Join(dir, ".git", needed), 0o777); err != nil {
			return err
		}
	}
	tree, ok := git.WorkTreeAt(filepath.Clean(dir))
	if !ok {
		return nil // the host's packs moved under it, and it will try again
	}
	c := clone{tree}
	host, err := c.position(hostFile)
	if err != nil {
		return err
	}
	// Without this one, all that differs from the host's counts as the guest's own.
	followed, err := c.position(followedFile)
	if errors.Is(err, durable.ErrNewer) {
		return err
	}
	err = c.followHead(host, &followed)
	if err == nil {
		err = c.followRefs(host, &followed)
	}
	if err == nil {
		err = c.furnish(host, &followed)
	}
	if errors.Is(err, exec.ErrNotFound) {
		err = nil // nor does anything here read the history
	}
	return errors.Join(err, c.record(followed))
}

// record leaves the flush to the end of the push.
func (c clone) record(followed position) error {
	path := filepath.Join(c.GitDir, followedFile)
	if err := os.WriteFile(path+".new", followed.encode(), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// followHead leaves the files alone, since they have been sent.
func (c clone) followHead(host position, followed *position) error {
	refs, err := c.Refs()
	from, to := refs["HEAD"], host.Refs["HEAD"]
	if err != nil || to == "" {
		return err
	}
	branch, onBranch := strings.CutPrefix(host.Head, "ref: ")
	isBehind := func(ref string) bool {
		return refs[ref] == "" || refs[ref] == followed.Refs[ref] || c.git("merge-base", "--is-ancestor", refs[ref], to) == nil
	}
	switch _, merging := os.Stat(filepath.Join(c.GitDir, "MERGE_HEAD")); {
	case c.Head() == host.Head && from == to:
	case merging == nil, c.Head() != followed.Head && c.Head() != host.Head, !isBehind("HEAD"), onBranch && !isBehind(branch):
		return nil
	default:
		if digest, _ := indexDigest(c.WorkTree); digest == followed.Index {
			err = c.git("read-tree", "--reset", "-i", to)
		} else if c.git("read-tree", "-m", "-i", cmp.Or(from, emptyTree), to) != nil {
			return nil // the guest has staged one of the same files
		}
		if followed.Index = ""; err != nil {
			return err
		}
		if !onBranch {
			err = c.git("update-ref", "--no-deref", "HEAD", to)
		} else if err = c.git("update-ref", "-m", "follow the host", branch, to, refs[branch]); err == nil {
			err = c.git("symbolic-ref", "HEAD", branch)
		}
	}
	if err == nil {
		followed.Head, followed.Refs["HEAD"] = host.Head, to
	}
	return err
}

// followRefs sees to all but the branch that is checked out.
func (c clone) followRefs(host position, followed *position) error {
	refs, err := c.Refs()
	if err != nil {
		return err
	}
	names := maps.Clone(followed.Refs)
	maps.Copy(names, host.Refs)
	after := maps.Clone(followed.Refs)
	var deletions, updates strings.Builder
	for name := range names {
		switch have, want := refs[name], host.Refs[name]; {
		case name == "HEAD":
			continue
		case have == want:
		case have != followed.Refs[name] && !strings.HasPrefix(name, hostRemote), c.IsCheckedOut(name):
			continue
		case want == "":
			fmt.Fprintf(&deletions, "delete %s %s\n", name, have)
		default:
			fmt.Fprintf(&updates, "update %s %s %s\n", name, want, cmp.Or(have, git.ID{}.String()))
		}
		after[name] = host.Refs[name]
	}
	// Apart, since a branch may take the name of a folder of others.
	for _, commands := range []string{deletions.String(), updates.String()} {
		if commands != "" {
			if err := c.run(commands, nil, "update-ref", "--stdin"); err != nil {
				return err
			}
		}
	}
	maps.DeleteFunc(after, func(_, id string) bool { return id == "" })
	followed.Refs = after
	return nil
}

// furnish keeps git from taking for deleted what was never sent: hidden files,
// and the folders of submodules that are not checked out.
func (c clone) furnish(host position, followed *position) error {
	if _, err := os.Stat(filepath.Join(c.Top, ".gitmodules")); errors.Is(err, fs.ErrNotExist) && len(host.Absent)+len(followed.Absent) == 0 {
		return nil
	}
	covers := func(absent []string, path string) bool {
		return slices.ContainsFunc(absent, func(hidden string) bool { _, ok := within(hidden, path); return ok })
	}
	flags := map[string]string{}
	err := c.Tracked(func(e git.Staged) {
		switch path, mode := e.Path, e.Mode; {
		case covers(host.Absent, path):
			flags["--skip-worktree"] += path + "\x00"
		case covers(followed.Absent, path):
			flags["--no-skip-worktree"] += path + "\x00"
		case mode == filemode.Submodule:
			_ = os.MkdirAll(filepath.Join(c.Top, path), 0o777)
		}
	})
	for flag, paths := range flags {
		err = errors.Join(err, c.run(paths, nil, "update-index", flag, "-z", "--stdin"))
	}
	if err == nil {
		followed.Absent = host.Absent
	}
	return err
}

// beyond is the input for which `git rev-list` lists what tip has and the others lack.
func beyond(tip string, others []string) string {
	return tip + "\n^" + strings.Join(append(slices.Clip(others), emptyTree), "\n^") + "\n"
}

// newTips returns the branches that have commits which are not the host's.
func newTips(r repo) (tips []wire.Tip, err error) {
	c := clone{r.WorkTree}
	// What cannot be read vouches for no commit, so none is taken for the host's by mistake.
	host, err := c.position(hostFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the guest made it, so it has no counterpart
	}
	followed, _ := c.position(followedFile)
	refs, err := c.Refs()
	if err != nil {
		return nil, err
	}
	known := slices.AppendSeq(slices.Collect(maps.Values(host.Refs)), maps.Values(followed.Refs))
	for _, name := range slices.Sorted(maps.Keys(refs)) { // which begins with HEAD
		branch, isBranch := strings.CutPrefix(name, "refs/heads/")
		if !isBranch && name != "HEAD" || slices.Contains(known, refs[name]) {
			continue
		}
		var first bytes.Buffer
		// If git fails, fetching them says why, and the files come home all the same.
		unsure := c.run(beyond(refs[name], known), &first, "rev-list", "-1", "--ignore-missing", "--stdin") != nil
		if !isBranch {
			branch = ""
		}
		if unsure || first.Len() > 0 {
			tips, known = append(tips, wire.Tip{Repo: wire.String(r.path), Branch: branch, Commit: refs[name]}), append(known, refs[name])
		}
	}
	return tips, nil
}

// hasStash finds only the guest's own, since the host's is not sent.
func hasStash(r repo) bool {
	refs, _ := r.Refs() // newTips says what is wrong
	return refs["refs/stash"] != ""
}

func (g guest) fetchCommits(s *wire.Stream, tip wire.Tip) (wire.None, error) {
	tree, _ := git.WorkTreeAt(filepath.Join(g.dir, string(tip.Repo)))
	c := clone{tree}
	var objects strings.Builder
	host, _ := c.position(hostFile) // without it, all of the history is sent
	known := slices.Collect(maps.Values(host.Refs))
	if err := c.run(beyond(tip.Commit, known), &objects, "rev-list", "--objects", "--ignore-missing", "--stdin"); err != nil {
		return wire.None{}, err
	}
	// `git bundle` takes only a ref, which may have moved by now.
	out := s.Writer()
	_, err := fmt.Fprintf(out, "# v2 git bundle\n%s HEAD\n\n", tip.Commit)
	if err == nil {
		err = c.run(objects.String(), out, "pack-objects", "--quiet", "--stdout")
	}
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, s.Send(wire.End, nil)
}
