package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// mostNamed bounds the paths in a reply.
const mostNamed = 50

func (g guest) integrate(_ *wire.Stream, req wire.IntegrateRequest) (reply wire.Integrated, err error) {
	c, _ := g.clone(req.Repo)
	if refs, err := c.Refs(); err != nil || refs["HEAD"] != req.From || c.isBusy() {
		return reply, hint.With(cmp.Or(err, errors.New("git is at work in the sandbox")), "repeat the command")
	}
	if c.hasAny("MERGE_AUTOSTASH") { // a crash has left it, and this makes it an ordinary stash
		if err := c.git("merge", "--quit"); err != nil {
			return reply, err
		}
	}
	if req.Cleaned != req.From {
		if err := c.git("reset", "-q", req.Cleaned, "--"); err != nil {
			return reply, err
		}
	}
	if err := c.makeWay(req); err != nil {
		return reply, err
	}
	args := []string{"-c", "commit.gpgSign=false", "-c", "merge.ff=true"}
	for _, key := range []string{"name", "email"} {
		if c.Settings().Section("user").Option(key) == "" {
			args = append(args, "-c", "user."+key+"=sandbox")
		}
	}
	if req.Since != "" {
		args = append(args, "rebase", "--autostash", "--onto", req.Onto, req.Since)
	} else {
		args = append(args, "merge", "--autostash", "--allow-unrelated-histories", "-m", "Merge "+string(req.Name), req.Onto)
	}
	failure := c.git(args...)
	err = c.Tracked(func(e git.Staged) {
		if e.Unmerged && len(reply.Conflicts) < mostNamed && !slices.Contains(reply.Conflicts, e.Path) {
			reply.Conflicts = append(reply.Conflicts, e.Path)
		}
	})
	if len(reply.Conflicts) == 0 {
		err = cmp.Or(failure, err)
	}
	return reply, errors.Join(err, g.flush())
}

// makeWay fails if git would replace a file that a process is writing to. It stages
// the untracked files that the host's commits add too, so that git merges those.
func (c clone) makeWay(req wire.IntegrateRequest) error {
	t, err := openTree(c.Top)
	if err != nil {
		return err
	}
	defer t.close()
	from := cmp.Or(req.Cleaned, emptyTree)
	for _, others := range [][]string{{req.Onto}, nil} {
		listed, err := c.output("", slices.Concat([]string{"diff", "--name-status", "--no-renames", "-z", from}, others, []string{"--"})...)
		if err != nil {
			return err
		}
		var added strings.Builder
		for pair := range slices.Chunk(strings.Split(listed, "\x00"), 2) {
			there, _ := t.stat(pair[len(pair)-1])
			if len(pair) < 2 || there.IsZero() {
				continue
			}
			if t.isBeingWritten(there) {
				return hint.With(fmt.Errorf("a process in the sandbox is writing to %s", there.path), "end it, then repeat the command")
			}
			if pair[0] == "A" && others != nil {
				added.WriteString(there.path + "\x00")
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
