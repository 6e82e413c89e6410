package workcopy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// inventory says how much of the host's history a repository has.
func (g server) inventory(repo wire.String) (s protocol.Inventory) {
	c, _ := g.clone(repo)
	if s.Exists = c.hasAny("HEAD"); !s.Exists {
		return s
	}
	ends, _ := os.ReadFile(c.file("shallow"))
	s.Shallow = protocol.ShallowDigest(ends)
	objects, err := c.OpenObjects()
	if err != nil {
		return s
	}
	defer objects.Close()
	host, _ := c.refState(protocol.HostRefsFile)
	for _, id := range host.Tips() {
		if objects.Has(id) {
			s.Held = append(s.Held, id.String())
		}
	}
	return s
}

// updateRepo carries out the host's RepoUpdate once the files have arrived. Each step is safe
// to repeat.
func (g server) updateRepo(q wire.RepoQuery, o protocol.RepoUpdate) error {
	if q.History {
		for _, needed := range []string{"objects", "refs/heads", "hooks"} {
			if err := os.MkdirAll(filepath.Join(g.dir, string(q.Repo), ".git", needed), 0o777); err != nil {
				return err
			}
		}
	}
	c, ok := g.clone(q.Repo)
	if !ok || !c.hasAny(protocol.HostRefsFile) {
		return nil // it has none of the host's history
	}
	err := c.setUpFilters(o)
	if err == nil && (q.History || o.Move != nil) {
		err = c.follow(o.Move)
	}
	if err == nil {
		err = c.forgetStat(o.Restat)
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil // without git, nothing in the guest reads the history
	}
	return err
}

// follow moves HEAD if m is set, and gives the host's values to the other refs, except those
// that the guest has moved.
func (c clone) follow(m *protocol.Move) error {
	host, err := c.refState(protocol.HostRefsFile)
	if err != nil {
		return err
	}
	// If this file is unreadable, every ref that differs from the host's counts as the guest's
	// own.
	followed, err := c.refState(protocol.FollowedRefsFile)
	if errors.Is(err, durable.ErrNewer) {
		return err
	}
	if err = c.moveHead(m, &followed); err == nil && m != nil && string(m.Head) == host.Head {
		followed.Head = host.Head
		if followed.Refs["HEAD"] = m.To; m.To == "" {
			delete(followed.Refs, "HEAD")
		}
	}
	if err == nil {
		err = c.followRefs(host, &followed)
	}
	if err == nil {
		err = c.markAbsent(host, &followed)
	}
	return errors.Join(err, replaceFile(c.file(protocol.FollowedRefsFile), followed.Encode()))
}

// replaceFile replaces a file by a rename. The push flushes it at its end.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// moveHead moves HEAD and the index. It leaves the files alone, because the host has sent
// them.
func (c clone) moveHead(m *protocol.Move, followed *protocol.RefState) error {
	if m == nil {
		return nil
	}
	refs, err := c.Refs()
	if err != nil || c.Head() == string(m.Head) && refs["HEAD"] == m.To {
		return err
	}
	if refs["HEAD"] != m.From {
		return errors.New("it has just made a commit")
	}
	if err := c.moveIndex(cmp.Or(m.From, git.EmptyTree), cmp.Or(m.To, git.EmptyTree), followed.Index); err != nil {
		return err
	}
	followed.Index = ""
	branch, onBranch := strings.CutPrefix(string(m.Head), "ref: ")
	switch {
	case !onBranch:
		return c.git("update-ref", "-m", "follow the host", "--no-deref", "HEAD", m.To, m.From)
	case m.To != "":
		err = c.git("update-ref", "-m", "follow the host", branch, m.To, refs[branch])
	case refs[branch] != "":
		err = c.git("update-ref", "-d", branch, refs[branch])
	}
	if err != nil || c.Head() == string(m.Head) {
		return err
	}
	return c.git("symbolic-ref", "HEAD", branch)
}

// StagedRef is the ref whose reflog saves each index that a move had to overwrite.
const StagedRef = "refs/sandbox/staged"

// moveIndex moves the index to another commit, and keeps what the guest has staged. hostDigest
// is the digest of the index that the host sent.
func (c clone) moveIndex(from, to, hostDigest string) error {
	if digest, _ := protocol.IndexDigest(c.WorkTree); digest != hostDigest {
		if c.git("read-tree", "-m", "-i", from, to) == nil {
			return nil
		}
		// The guest has staged a file that the move changes. The working file stays, but the
		// staged version may differ from it, so save the index.
		if tree, err := c.output("", "write-tree"); err == nil {
			commit, err := c.output("", "-c", "user.name=sandbox", "-c", "user.email=sandbox", "commit-tree", "-m", "Staged before following the host", strings.TrimSpace(tree))
			if err == nil {
				err = c.git("update-ref", "--create-reflog", StagedRef, strings.TrimSpace(commit))
			}
			if err != nil {
				return err
			}
		}
	}
	return c.git("read-tree", "--reset", "-i", to)
}

// followRefs updates every ref except the branches that are checked out.
func (c clone) followRefs(host protocol.RefState, followed *protocol.RefState) error {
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
		case have != followed.Refs[name] && !strings.HasPrefix(name, protocol.HostRemote), c.IsCheckedOut(name):
			continue
		case want == "":
			fmt.Fprintf(&deletions, "delete %s %s\n", name, have)
		default:
			fmt.Fprintf(&updates, "update %s %s %s\n", name, want, cmp.Or(have, git.ID{}.String()))
		}
		after[name] = host.Refs[name]
	}
	// Delete in a separate transaction, because a new branch may take the name of a deleted
	// folder of branches.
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

// markAbsent stops git from reporting as deleted what was never sent: hidden files, files
// outside a sparse checkout, and the folders of submodules that are not checked out.
func (c clone) markAbsent(host protocol.RefState, followed *protocol.RefState) error {
	if _, err := os.Lstat(filepath.Join(c.Top, ".gitmodules")); errors.Is(err, fs.ErrNotExist) && len(host.Absent)+len(followed.Absent) == 0 {
		return nil
	}
	absent, wasAbsent := filetree.NewScope(host.Absent), filetree.NewScope(followed.Absent)
	var skip, unskip strings.Builder
	// Ask git, because a sparse index lists only the folder and not its files.
	listed, err := c.output("", "ls-files", "-z", "-t", "--stage")
	for entry := range strings.SplitSeq(strings.TrimSuffix(listed, "\x00"), "\x00") {
		about, path, _ := strings.Cut(entry, "\t")
		switch isSkipped := strings.HasPrefix(about, "S "); {
		case path == "", !strings.HasSuffix(about, " 0"):
		case absent.Covers(path):
			if !isSkipped {
				skip.WriteString(path + "\x00")
			}
		case wasAbsent.Covers(path):
			unskip.WriteString(path + "\x00")
		case strings.HasPrefix(about[2:], fmt.Sprintf("%o ", uint32(filemode.Submodule))):
			_ = os.MkdirAll(filepath.Join(c.Top, path), 0o777)
		}
	}
	if skip.Len() > 0 {
		err = errors.Join(err, c.run(skip.String(), nil, "update-index", "--skip-worktree", "-z", "--stdin"))
	}
	if unskip.Len() > 0 {
		err = errors.Join(err, c.run(unskip.String(), nil, "update-index", "--no-skip-worktree", "-z", "--stdin"))
		// A partial clone has fetched these since their commit was sent.
		_ = c.run(strings.ReplaceAll(unskip.String(), "\x00", "\n"), nil, "hash-object", "-w", "--stdin-paths")
	}
	if err == nil {
		followed.Absent = host.Absent
	}
	return err
}
