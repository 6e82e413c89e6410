package workspace

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/hint"
)

var (
	modelSteps = flag.Int("model.steps", 400, "how many steps the model test takes in all")
	modelSeed  = flag.Uint64("model.seed", 1, "the seed of its first game")
)

// A game is a user and an agent with real git. Each edit adds a line of its own, which
// begins with its author: h for the host, or g for the guest. Neither ever deletes a
// line but through git, so the checks are about which lines each of our commands moves.
type game struct {
	*pair
	*rand.Rand
	lines int
	log   []string
	// sent has the host's lines as they were when all of them were last sent.
	sent lineSet
	// dropped has the lines that git has taken from the guest's files, as the agent told it to.
	dropped lineSet
}

type lineSet map[string]bool

var linePattern = regexp.MustCompile(`\b[hg]\d+_\b`)

func linesIn(text string) lineSet {
	set := lineSet{}
	for _, line := range linePattern.FindAllString(text, -1) {
		set[line] = true
	}
	return set
}

// by returns the lines of one author that none of the others has.
func (s lineSet) by(author string, others ...lineSet) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(line string) bool {
		return !strings.HasPrefix(line, author) || slices.ContainsFunc(others, func(o lineSet) bool { return o[line] })
	})
}

// try runs what git may refuse.
func (s side) try(script string) string {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "GIT_EDITOR=true")
	out, _ := cmd.Output()
	return strings.TrimSpace(string(out))
}

func (s side) lines() lineSet { return linesIn(fmt.Sprint(s.files())) }

// history returns the lines that any of the revisions has ever had.
func (s side) history(revisions string) lineSet {
	return linesIn(s.try("git log -p -m --format= " + revisions))
}

func (g *game) fail(format string, args ...any) {
	g.t.Helper()
	const show = "git status -sb; git log --graph --oneline --all -12; grep -r --exclude-dir=.git _ . | tr '\\n' ' '"
	g.t.Fatalf("%s\nafter\n%s\nhost:\n%s\nguest:\n%s", fmt.Sprintf(format, args...), strings.Join(g.log, "\n"), g.host.try(show), g.guest.try(show))
}

func (g *game) none(lines []string, format string) {
	g.t.Helper()
	if len(lines) > 0 {
		g.fail(format, lines)
	}
}

func pick[T any](g *game, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *game) edit(s side, author string) {
	g.lines++
	name, line := pick(g, "a", "a", "b", "c", "d/e", author+"-new", author+"-other"), fmt.Sprintf("%s%d_\n", author, g.lines)
	path := filepath.Join(s.dir, name)
	old, _ := os.ReadFile(path)
	lines := slices.Collect(strings.Lines(string(old)))
	at := g.IntN(len(lines) + 1)
	g.log = append(g.log, fmt.Sprintf("%s: %s gets %s at %d", author, name, strings.TrimSpace(line), at))
	check(g.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(g.t, os.WriteFile(path, []byte(strings.Join(slices.Insert(lines, at, line), "")), 0o644))
}

// resolve keeps both sides of each conflict, and finishes what git was doing.
const resolve = `for i in 1 2 3 4 5 6 7 8 9; do
	unmerged=$(git diff --name-only --diff-filter=U)
	[ -z "$unmerged" ] || { sed -i '/^[<=>]\{7\}/d' $unmerged; git add -A -- $unmerged; }
	if [ -d .git/rebase-merge ]; then git rebase --continue; elif [ -f .git/MERGE_HEAD ]; then git commit --no-edit; else break; fi
done; git rebase --abort; git reset -q`

func (g *game) git(s side, author, script string) {
	g.log = append(g.log, author+": "+script)
	s.try(fmt.Sprintf("n=%d; %s; %s", len(g.log), script, resolve))
}

func (g *game) hostStep() {
	switch g.IntN(20) {
	case 0, 1, 2, 3, 4, 5, 6, 7:
		g.edit(g.host, "h")
	case 8:
		upstream := side{g.t, g.host.dir + "/../upstream"}
		g.edit(upstream, "h")
		upstream.sh("git add -A; git commit -qm upstream")
		g.git(g.host, "h", pick(g, "git pull --no-rebase origin main", "git pull --rebase --autostash origin main"))
	case 9:
		g.git(g.host, "h", pick(g,
			"echo SECRET $n >.npmrc; git stash -u; git stash pop; mv .npmrc .env",
			"mkdir -p private; echo SECRET $n >private/key$n", "echo >.gitignore", "echo private/ >.gitignore"))
		// A file is known to be ignored once a command has seen it so.
		g.host.try("grep -q private .gitignore || rm -f private/key" + fmt.Sprint(len(g.log)))
		g.sync(false)
	default:
		const add = "git add -A -- . ':!.env' ':!.npmrc' ':!private' ':!*.conflict-*'; "
		g.git(g.host, "h", pick(g,
			"git commit -am h$n", "git commit -am h$n", add+"git commit -m h$n", add+"git commit -m h$n", "git commit --amend -am h$n",
			"git switch main", "git switch main", "git switch topic || git switch -c topic", "git stash", "git stash pop",
			"git reset --hard", "git reset --hard HEAD~", "git rebase topic", "git merge sandbox/box", "rm -f *.conflict-* d/*.conflict-*"))
	}
}

func (g *game) guestStep() {
	if g.IntN(3) > 0 {
		g.sync(false)
	}
	if g.IntN(2) == 0 {
		g.edit(g.guest, "g")
		return
	}
	before := g.guest.lines()
	defer func() { maps.Copy(g.dropped, linesIn(strings.Join(before.by("g", g.guest.lines()), " "))) }()
	g.git(g.guest, "g", pick(g,
		"git commit -am g$n", "git add -A; git commit -m g$n", "git add -A; git commit -m g$n", "git stash", "git stash -u", "git stash pop",
		"git reset --hard", "git reset --hard; git clean -fd", "git checkout a", "git reset --hard HEAD~",
		"git switch main", "git switch work || git switch -c work", "git rebase host/main", "git merge host/main"))
}

// call runs one of our commands, and kills some. It reports whether that has succeeded.
func (g *game) call(name string, command func() error) bool {
	g.t.Helper()
	victim, isKilled := g.calls+1+g.IntN(3), g.IntN(6) == 0
	if isKilled {
		name += " (killed)"
		left := g.IntN(pick(g, 300, 1500, 4000))
		g.wrap = func(c net.Conn) net.Conn {
			if g.calls < victim {
				return c
			}
			defer func() { left = 0 }()
			return &cutConn{c, left}
		}
	}
	g.log = append(g.log, name)
	err := command()
	g.helpers.Wait()
	if g.wrap = nil; err != nil && !isKilled && !strings.Contains(hint.Of(err), "sandbox shell") {
		g.fail("%s: %v", name, err)
	}
	return err == nil
}

// undoable returns the lines that an undo would make pending again.
func (g *game) undoable() lineSet {
	var text strings.Builder
	for _, e := range g.entries.List() {
		if !e.Undone {
			text.WriteString(side{g.t, e.Dir}.try("cat "+versionsName+"/*") + "\n")
		}
	}
	return linesIn(text.String())
}

const hostState = "git for-each-ref refs/heads refs/tags | grep -v sandbox/; cat .git/HEAD; git ls-files --stage"

func (g *game) sync(isRequested bool) {
	g.t.Helper()
	hostFiles, hostRefs := g.host.files(), g.host.try(hostState)
	files, commits, branch := g.guest.lines(), g.guest.history("--branches --glob=refs/stash"), g.guest.try("git branch --show-current")
	copies := g.guest.copiesIn(".") // the user's to keep or delete
	var done Integrated
	ok := g.call(map[bool]string{false: "sync", true: "sandbox sync"}[isRequested], func() (err error) {
		if isRequested {
			done, err = g.Integrate(g.t.Context())
		} else {
			done.Synced, err = g.Sync(g.t.Context())
		}
		return err
	})
	if !maps.Equal(hostFiles, g.host.files()) || hostRefs != g.host.try(hostState) {
		g.fail("a sync has changed the host")
	}
	if isRequested {
		g.guest.try(resolve)
	}
	host, now := linesIn(fmt.Sprint(hostFiles)), g.guest.lines()
	home := g.host.history("--all --reflog")
	if lost := files.by("g", now, host, home, copies); len(lost) > 0 {
		g.none(linesIn(strings.Join(lost, " ")).by("g", g.undoable()), "a sync has destroyed %s")
	}
	g.none(commits.by("g", g.guest.history("--branches --glob=refs/stash"), home), "a sync has dropped the commits of %s")
	if own := files.by("g", host, g.host.history("--branches"), g.undoable()); len(own) > 0 && len(done.Conflicts) == 0 && branch != g.guest.try("git branch --show-current") {
		g.fail("a sync has moved %s to another branch", own)
	}
	if found := g.guest.try(leaks); found != "" {
		g.fail("a secret has gone in: %s", found)
	}
	if len(done.Warnings) > 0 {
		g.fail("a sync warns: %s", done.Warnings)
	}
	if !ok || len(done.Apart)+len(done.Held)+len(done.Conflicts) > 0 {
		g.sent = nil
		return
	}
	if isRequested && len(done.Joined) == 0 && len(files.by("g", host)) == 0 {
		g.none(host.by("h", now), "without a word, the guest lacks %s after `sandbox sync`")
	} else if g.sent != nil {
		g.none(host.by("h", now, g.sent, files, commits, g.guest.history("--all --reflog")), "without a word, the guest lacks %s")
	}
	g.sent = host
}

func (g *game) apply() {
	g.t.Helper()
	before, refs, guest := g.host.lines(), g.host.try(hostState), g.guest.lines()
	var done Applied
	ok := g.call("apply", func() (err error) { done, err = g.Apply(g.t.Context(), nil); return err })
	after := g.host.lines()
	g.none(before.by("h", after), "apply has reverted the user's %s")
	if refs != g.host.try(hostState) {
		g.fail("apply has moved the user's refs or index")
	}
	if ok && len(done.Reverted) == 0 {
		g.none(guest.by("g", after, g.host.history("--all --reflog"), g.undoable()), "apply has left out %s")
	}
}

func (g *game) fetch() {
	g.t.Helper()
	before, refs := g.host.files(), g.host.try(hostState)
	known := g.host.try("git rev-list --all --reflog")
	var done Fetched
	ok := g.call("fetch", func() (err error) { done, err = g.Fetch(g.t.Context()); return err })
	if !maps.Equal(before, g.host.files()) || refs != g.host.try(hostState) {
		g.fail("fetch has changed the user's files, refs or index")
	}
	if !ok {
		return
	}
	all := lineSet{}
	for _, b := range done.Branches {
		maps.Copy(all, linesIn(g.host.try("git grep -h _ "+b.Commit)))
		patch := g.host.try("git log -p --no-merges --no-renames --format= " + b.Commit + " --not " + strings.Join(strings.Fields(known), " "))
		// A rebase in the guest can bring back a commit that the user has dropped, and the last commit then drops it again.
		lines := slices.DeleteFunc(regexp.MustCompile(`(?m)^[-+]h\d+_$`).FindAllString(patch, -1), func(line string) bool {
			return line[0] == '-' && !linesIn(fmt.Sprint(before))[line[1:]]
		})
		if len(lines) > 0 {
			g.fail("the commits of %s change the user's lines: %s", b.Name, lines)
		}
	}
	shown := lineSet{}
	_, err := g.Diff(g.t.Context(), nil, func(p Patch) error {
		maps.Copy(shown, linesIn(strings.Join(regexp.MustCompile(`(?m)^\+.*`).FindAllString(p.Text, -1), " ")))
		return nil
	})
	check(g.t, err)
	g.none(shown.by("g", all, g.host.history("--all --reflog")), "diff shows %s, which no branch has")
	copies := g.guest.copiesIn(".") // the user's to keep or delete
	g.none(g.guest.lines().by("g", all, copies, g.host.history("--all --reflog"), g.host.lines(), g.undoable()), "fetch has left out %s")
}

func (g *game) undoApply() {
	g.t.Helper()
	before, guest := g.host.lines(), g.guest.lines()
	var done Undone
	g.call("undo", func() (err error) { done, _, err = g.undo(); return err })
	after := g.host.lines()
	// A conflict's copy holds lines of the user's, which the file beside it had then.
	g.none(before.by("h", after, g.host.copiesIn(done.Displaced)), "undo has overwritten the user's %s")
	g.none(before.by("g", after, linesIn(side{g.t, g.host.dir}.try("grep -rh _ '"+done.Displaced+"'"))), "undo has not kept %s")
	g.none(before.by("g", after, g.guest.lines(), g.dropped), "undo has taken %s from the host, and it is not pending")
	g.none(guest.by("g", g.guest.lines(), after, g.undoable(), g.host.history("--all --reflog")), "undo has destroyed %s in the guest")
}

func (s side) copiesIn(dir string) lineSet {
	return linesIn(s.try("find '" + dir + "' -name '*.conflict-*' -exec cat {} +"))
}

func TestRandomGitOnBothSides(t *testing.T) {
	const stepsOfAGame = 50
	for seed := *modelSeed; seed < *modelSeed+uint64(*modelSteps/stepsOfAGame); seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := &game{pair: newPair(t), Rand: rand.New(rand.NewPCG(seed, 0)), dropped: lineSet{}}
			g.host.sh(`git init -q ../upstream; cd ../upstream; mkdir d; for f in a b c d/e; do seq -f "$f %g" 12 >$f; done; echo private/ >.gitignore
				git add -A; git commit -qm first; git clone -q . ../project`)
			g.pair.sync()
			for range stepsOfAGame {
				pick(g, g.hostStep, g.hostStep, g.hostStep, g.hostStep, g.guestStep, g.guestStep, g.guestStep, g.guestStep,
					g.apply, g.fetch, pick(g, g.undoApply, func() { g.sync(true) }), func() { g.sync(true) })()
			}
		})
	}
}
