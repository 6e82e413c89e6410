package workcopy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

func (g server) integrate(_ *wire.Stream, req wire.IntegrateRequest) (reply wire.Integrated, err error) {
	c, _ := g.clone(req.Repo)
	if refs, err := c.Refs(); err != nil || refs["HEAD"] != req.From || c.IsMerging() {
		return reply, hint.With(cmp.Or(err, errors.New("git is at work in the sandbox")), "repeat the command")
	}
	if c.hasAny("MERGE_AUTOSTASH") { // left by a crash; --quit turns it into an ordinary stash
		if err := c.git("merge", "--quit"); err != nil {
			return reply, err
		}
	}
	if req.Cleaned != req.From {
		if err := c.git("reset", "-q", req.Cleaned, "--"); err != nil {
			return reply, err
		}
	}
	if err := c.prepareMerge(req); err != nil {
		return reply, err
	}
	failure := c.mergeOrRebase(req)
	if reply.Conflicts, err = c.unmerged(); len(reply.Conflicts) == 0 {
		err = cmp.Or(failure, err)
	}
	reply.Conflicts = reply.Conflicts[:min(len(reply.Conflicts), protocol.MaxNamed)]
	return reply, errors.Join(err, g.flush())
}

func (c clone) unmerged() (paths []string, err error) {
	err = c.Tracked(func(e git.Staged) {
		if e.Unmerged {
			paths = append(paths, e.Path)
		}
	})
	return slices.Compact(paths), err
}

// mergeOrRebase brings in the host's commit, and resolves any conflicts in the files of
// req.Shared.
func (c clone) mergeOrRebase(req wire.IntegrateRequest) error {
	settings := []string{"-c", "commit.gpgSign=false", "-c", "merge.ff=true", "-c", "core.editor=true"}
	for _, key := range []string{"name", "email"} {
		if c.Settings().Section("user").Option(key) == "" {
			settings = append(settings, "-c", "user."+key+"=sandbox")
		}
	}
	commit := func(args ...string) error { return c.git(slices.Concat(settings, args)...) }
	// settle resolves each shared file to one side, and reports whether that resolved every
	// conflict.
	settle := func(side func(path string) string) bool {
		paths, _ := c.unmerged()
		for _, path := range paths {
			if filetree.HasPath(req.Shared, path) && c.git("checkout", side(path), "--", path) == nil {
				_ = c.git("add", "--", path)
			}
		}
		left, err := c.unmerged()
		return err == nil && len(paths) > 0 && len(left) == 0
	}
	dirty, err := c.output("", "diff", "--name-only", "-z", cmp.Or(req.From, git.EmptyTree), "--")
	if err != nil {
		return err
	}
	if req.Since != "" {
		err = commit("rebase", "--autostash", "--onto", req.Onto, req.Since)
	} else {
		err = commit("merge", "--autostash", "--allow-unrelated-histories", "-m", "Merge "+string(req.Name), req.Onto)
	}
	// The guest's latest version of a file that it has not committed is in the stash.
	latest := func(path string) string {
		if slices.Contains(strings.Split(dirty, "\x00"), path) {
			return req.Onto
		}
		return req.From
	}
	if c.hasAny("MERGE_HEAD") && settle(latest) {
		err = commit("commit", "--no-edit", "--cleanup=strip")
	}
	for c.hasAny("rebase-merge") && settle(latest) {
		err = commit("rebase", "--continue")
	}
	if err == nil && !c.IsMerging() && settle(func(string) string { return "--theirs" }) {
		return errors.Join(c.git("reset", "-q"), c.git("stash", "drop", "-q"))
	}
	return err
}

// prepareMerge fails if git would replace a file that a process is writing to. It also stages
// the untracked files that the host's commits add, so that git merges them.
func (c clone) prepareMerge(req wire.IntegrateRequest) error {
	t, err := filetree.Open(c.Top)
	if err != nil {
		return err
	}
	defer t.Close()
	from := cmp.Or(req.Cleaned, git.EmptyTree)
	for _, others := range [][]string{{req.Onto}, nil} {
		listed, err := c.output("", slices.Concat([]string{"diff", "--name-status", "--no-renames", "-z", from}, others, []string{"--"})...)
		if err != nil {
			return err
		}
		var added strings.Builder
		for pair := range slices.Chunk(strings.Split(listed, "\x00"), 2) {
			there, _ := t.Stat(pair[len(pair)-1])
			if len(pair) < 2 || there.IsZero() {
				continue
			}
			if t.IsBeingWritten(there) {
				return hint.With(fmt.Errorf("a process in the sandbox is writing to %s", there.Path), "end it, then repeat the command")
			}
			if pair[0] == "A" && others != nil {
				added.WriteString(there.Path + "\x00")
			}
		}
		if added.Len() > 0 {
			if err := c.run(added.String(), nil, "update-index", "--add", "-z", "--stdin"); err != nil {
				return err
			}
		}
	}
	return nil
}
