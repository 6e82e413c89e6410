package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// maxTries is far beyond what any host has the RAM for.
const maxTries = 1000

// Tries returns the sandboxes NAME-1 to NAME-n, which need not exist.
func (s *Sandbox) Tries(n int) (all []*Sandbox, _ error) {
	if n < 1 || n > maxTries {
		return nil, usagef("the number of tries must be from 1 to %d", maxTries)
	}
	for i := range n {
		dir, err := s.m.Home.Dir(fmt.Sprintf("%s-%d", s.Name(), i+1))
		if err != nil {
			return nil, err
		}
		all = append(all, s.m.at(dir))
	}
	return all, nil
}

// StartTries brings the sandbox up, and starts an unattended agent in each of n forks of it. Their
// supervisors do the rest, so the caller may go away. check is a line of shell, or "".
func (s *Sandbox) StartTries(ctx context.Context, opts AgentOptions, n int, check string) ([]*Sandbox, error) {
	if _, err := s.freeTries(n); err != nil {
		return nil, err
	}
	if err := s.checkCanBranch(); err != nil {
		return nil, err
	}
	cmd, err := s.upForAgent(ctx, opts)
	if err != nil {
		return nil, err
	}
	tries, err := s.freeTries(n) // the sandbox may have got another name
	if err != nil {
		return nil, err
	}
	if err := s.checkRAMFor(n); err != nil {
		return nil, err
	}
	if check != "" {
		s.noteUncommitted(ctx)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// An interrupt from here on would leave forks without an agent.
	ctx = context.WithoutCancel(ctx)
	err = s.fork(ctx, namesOf(tries), func(r state.Record) state.Record {
		r.Try = &state.Try{Check: check, Dir: string(cmd.Dir)}
		return r.WithFlags(spec.Settings{Sync: spec.SyncManual})
	})
	if err != nil {
		return nil, err
	}
	var starts errgroup.Group
	for _, try := range tries {
		starts.Go(func() error {
			_, err := try.runAgent(ctx, cmd)
			return err
		})
	}
	return tries, starts.Wait()
}

// noteUncommitted tells of edits that a check will see although a branch may lack them.
func (s *Sandbox) noteUncommitted(ctx context.Context) {
	differs := s.process(wire.Command{Args: []string{"git", "diff", "--quiet", "HEAD", "--"}})
	if exit, err := differs.Run(ctx, wire.Streams{Stdout: io.Discard, Stderr: io.Discard}); err == nil && exit.Status == 1 {
		s.m.Report.Notef("The tries start from uncommitted edits, and are checked with them. Those that are yours stay out of the branches.")
	}
}

// ExistingTries is Tries without those that have been removed, unless all have.
func (s *Sandbox) ExistingTries(n int) ([]*Sandbox, error) {
	all, err := s.Tries(n)
	if left := slices.DeleteFunc(slices.Clone(all), func(try *Sandbox) bool { return !try.dir.Exists() }); len(left) > 0 {
		return left, nil
	}
	return all, err
}

func namesOf(all []*Sandbox) (names []string) {
	for _, s := range all {
		names = append(names, s.Name())
	}
	return names
}

// freeTries is Tries for sandboxes that must not exist yet.
func (s *Sandbox) freeTries(n int) ([]*Sandbox, error) {
	tries, err := s.Tries(n)
	var taken []string
	for _, try := range tries {
		if try.dir.Exists() {
			taken = append(taken, try.Name())
		}
	}
	if len(taken) > 0 {
		err = errcode.Exists.New("the tries need the names of " + Some(taken))
		return nil, hint.With(err, "leave the prompt out to see how those went, or first run `sandbox rm %s`", strings.Join(taken, " "))
	}
	return tries, err
}

// checkCanBranch refuses tries whose work could not become branches, before any of them costs money.
func (s *Sandbox) checkCanBranch() error {
	project := s.project
	if r, err := s.dir.Read(); err == nil {
		project = r.Project
	}
	if _, err := os.Lstat(project + "/.git"); project == "" || err != nil {
		return hint.With(errors.New("each try ends as a branch, and this is not a git repository"), "run `git init` and make a first commit, or leave out --tries")
	}
	return nil
}

// checkRAMFor refuses more forks than the host could give all of their RAM.
func (s *Sandbox) checkRAMFor(n int) error {
	r, err := s.read()
	if err != nil {
		return err
	}
	meminfo, _ := os.ReadFile("/proc/meminfo")
	_, value, _ := strings.Cut(string(meminfo), "MemAvailable:")
	var kB spec.Size
	if _, err := fmt.Sscan(value, &kB); err != nil {
		return nil //nolint:nilerr // a host that does not say is not refused
	}
	if most := int(kB << 10 / r.Settings.RAM); n > most {
		err := fmt.Errorf("%d tries may take %v of RAM each, and the host has room for %d", n, r.Settings.RAM, most)
		return hint.With(err, "ask for fewer, or give each less with --ram and --restart")
	}
	return nil
}

// Agent says what the sandbox's agent is doing, and never starts the sandbox.
func (s *Sandbox) Agent(ctx context.Context) (state.Agent, control.State, error) {
	if err := s.CheckExists(); err != nil {
		return state.Agent{}, "", err
	}
	now := s.probe(ctx)
	if a := s.agentStatus(ctx, now); a != nil {
		s.checkBranchOf(a.Try)
		return *a, now, nil
	}
	return state.Agent{}, now, hint.With(errcode.NotFound.New(s.Name()+" has had no agent"), "start one with `sandbox agent -n %s PROMPT`", s.Name())
}

// checkBranchOf takes the branch out of a try's result if the user has deleted it since.
func (s *Sandbox) checkBranchOf(result *state.TryResult) {
	if r, err := s.dir.Read(); err == nil && result != nil && result.Branch != "" && s.workspace(r, config.File{}).LacksBranch(result.Repo, result.Branch) {
		result.Branch, result.Instead, result.Problem = "", "", cmp.Or(result.Problem, "its branch has been deleted")
	}
}

// supervised returns the sandbox in d and its workspace, for its own supervisor.
func supervised(host boot.Host, d state.Dir, guest wire.Opener) (state.Record, *workspace.Workspace, error) {
	m := &Manager{Caller{Env: host.Env, Report: host.Report}, host.Home, host.Cache}
	s := m.at(d)
	s.keepsWork = true
	r, err := d.Read()
	if err != nil {
		return r, nil, err
	}
	w, err := s.findWorkspace()
	if err == nil {
		w.Guest = guest
	}
	return r, w, err
}

// CountWork is the supervisor.CountWork of the sandbox in d.
func CountWork(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener) (control.WorkSummary, error) {
	_, w, err := supervised(host, d, guest)
	if err != nil {
		return control.WorkSummary{}, err
	}
	work, err := w.Unapplied(ctx)
	if err != nil || work.IsEmpty() {
		return control.WorkSummary{}, err
	}
	return control.WorkSummary{Files: len(work.Changes) + len(work.Refused), Commits: len(work.Tips) > 0, Other: work.Stashed || len(work.WorkTrees) > 0}, nil
}

// FinishTry is the supervisor.FinishTry of the sandbox in d. It fetches first, so that nothing which the check writes is on the branch.
func FinishTry(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener, result state.TryResult, save func(state.TryResult)) error {
	r, w, unopened := supervised(host, d, guest)
	steps := []func() error{
		func() error {
			if result.IsFetched || unopened != nil {
				return unopened
			}
			return fetchTry(ctx, w, &result)
		},
		func() error { return startCheck(ctx, guest, r.Try, &result) },
		func() error { return awaitCheck(ctx, guest, &result) },
	}
	for _, step := range steps {
		if err := step(); errors.Is(err, wire.ErrLost) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if err != nil && result.Problem == "" {
			result.Problem = fmt.Sprintf("%.500s", err)
		}
		save(result)
	}
	return nil
}

func fetchTry(ctx context.Context, w *workspace.Workspace, result *state.TryResult) error {
	done, err := w.Fetch(ctx)
	var uncounted error
	if branches := slices.DeleteFunc(slices.Clone(done.Branches), func(b workspace.Branch) bool { return b.Name == "" }); len(branches) > 0 {
		// Those that are checked out come first, and the project's before its submodules'.
		b := branches[0]
		result.Repo, result.Branch, result.Instead, result.IsAside = b.Repo, b.Name, b.Instead, !b.IsCheckedOut
		result.Insertions, result.Deletions, uncounted = w.CountLines(b)
	}
	result.IsFetched = err == nil
	if left := DescribeWork(workspace.Work{Refused: done.Refused, Stashed: done.Stashed, WorkTrees: done.WorkTrees}); left != "" && err == nil {
		err = errors.New("no branch can hold " + left)
	}
	return errors.Join(err, uncounted, checkBranches(done.Branches))
}

func startCheck(ctx context.Context, guest wire.Opener, try *state.Try, result *state.TryResult) error {
	if try == nil || try.Check == "" || result.CheckJob != 0 {
		return nil
	}
	if result.IsAside {
		return errors.New("the check was left out, since the agent has not left its work checked out")
	}
	exit, err := wire.Exec.Call(ctx, guest, wire.Command{Args: []string{"sh", "-c", try.Check}, Dir: wire.String(try.Dir), Detach: true})
	if result.CheckJob = int(exit.ID); err == nil && exit.ID == 0 {
		return errors.New("the check did not start: " + exit.Problem)
	}
	return err
}

func awaitCheck(ctx context.Context, guest wire.Opener, result *state.TryResult) error {
	if result.CheckJob == 0 || result.CheckStatus != nil {
		return nil
	}
	exit, err := wire.Follow(ctx, guest, wire.AttachRequest{ID: wire.ProcessID(result.CheckJob), Want: wire.WantExit}, wire.Streams{Stdout: io.Discard, Stderr: io.Discard})
	if err == nil {
		result.CheckStatus = &exit.Status
	}
	return err
}
