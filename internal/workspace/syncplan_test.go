package workspace

import (
	"fmt"
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/guest/workcopy"
)

// whereAmI prints the branch, the subjects of its commits and what is uncommitted.
const whereAmI = "git branch --show-current; git log --first-parent --format=%s; git status --short"

func TestAGuestWithoutWorkFollowsTheHost(t *testing.T) {
	p := newPair(t)
	p.host.sh("git init -q; echo 1 >a; echo 1 >b; git add -A; git commit -qm one; git branch old; echo staged >a; git add a")
	p.sync()
	p.guest.sh("git status; git gc -q")
	p.host.sh("echo 2 >a; git commit -qam two; git branch -qD old; git branch old/new")
	p.follows("")
	p.guest.wants(whereAmI+"; git branch --format='%(refname:short)'", "main|two|one|main|old/new")
	for _, script := range []string{
		"git switch -qc topic; echo 3 >a; git commit -qam three --amend; echo dirty >b",
		"git switch -q --detach main", "git switch -q main; git reset -q --hard HEAD~", "git switch -q --orphan empty", "git switch -q topic",
	} {
		p.host.sh(script)
		p.follows("")
		const look = "git branch --show-current; git rev-parse -q --verify HEAD || true; git status --short"
		expect.Equal(t, p.guest.sh(look), p.host.sh(look))
		p.agree()
	}
}

func TestAGuestWithWorkStaysOnItsBranch(t *testing.T) {
	for name, work := range map[string]string{"committed": "git commit -qam fix", "uncommitted": "true"} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, "echo 1 >a; echo 1 >only-main")
			p.guest.sh("echo fix >>a; " + work)
			before := p.guest.sh(whereAmI)
			p.host.sh("git switch -qc other; git rm -q only-main; echo 1 >only-other; git add -A; git commit -qm other; echo dirty >new")
			for range 2 {
				expect.Equal(t, fmt.Sprint(p.sync().Apart), "[{. has work of its own host/other}]")
			}
			expect.Equal(t, p.guest.sh(whereAmI), before)
			p.guest.wants("ls; git log -1 --format=%s host/other; git add -A; git commit -qm all --allow-empty", "a|only-main|other")

			p.host.sh("git switch -q main")
			p.follows("")
			p.guest.wants("cat new", "dirty")
			p.applies("modified a|branch sandbox/box in .")
			p.host.wants("git diff --name-only main sandbox/box", "a")
		})
	}
}

func TestAGuestThatHasCheckedOutSomethingElseGetsNoEdits(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a; git add a; git commit -qm zero; echo 2 >a; echo 1 >b")
	p.guest.sh("git checkout -q HEAD~")
	p.host.sh("echo 3 >a")
	p.follows(Moved)
	p.guest.wants("cat a; git status --short", "1")
	p.applies("reverted a|reverted b")
	p.integrates("")
	p.guest.wants(whereAmI, "main|first|zero| M a")
}

func TestAGuestFollowsOnceItsWorkIsTheHosts(t *testing.T) {
	for name, adopt := range map[string]string{
		"reset":    "git reset -q sandbox/box",
		"squashed": "git commit -qam squashed",
		"merged":   "git checkout -q a; git commit -q --allow-empty -m aside; git merge -q --no-edit sandbox/box",
	} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, "echo 1 >a")
			p.guest.sh("echo 2 >a; git commit -qam mine")
			p.applies("modified a|branch sandbox/box in .")
			p.host.sh(adopt + "; echo 3 >b; git add b; git commit -qm later")
			p.follows("")
			p.guest.wants("git rev-parse HEAD; git status --short", p.host.sh("git rev-parse HEAD"))
			p.isClean()
		})
	}
}

func TestALookAtTheFetchedBranchTakesNoWorkFromTheGuest(t *testing.T) {
	for _, work := range []string{"git commit -qam fix", "true"} {
		p := newRepoPair(t, "echo 1 >a")
		p.guest.sh("echo fix >a; " + work)
		p.fetches("sandbox/box")
		for _, branch := range []string{"sandbox/box", "main"} {
			p.host.sh("git switch -q " + branch)
			p.sync()
			p.guest.wants("git branch --show-current; cat a", "main|fix")
		}
		p.applies("modified a")
	}
}

func TestCommittingWhatBothSidesHaveHoldsNoGuestBack(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh("echo log >test.out")
	p.host.sh("echo 2 >a")
	p.sync()
	p.host.sh("git commit -qam two; echo 3 >a")
	p.follows("")
	p.guest.wants(whereAmI+"; cat a", "main|two|first| M a|?? test.out|3")
}

func TestIntegrateBringsTheHostsCommits(t *testing.T) {
	for name, c := range map[string]struct{ guest, host, want string }{
		"uncommitted work": {"true", "git commit -qam later", "main|later|first| M a| M b|?? new"},
		"commits":          {"git commit -qam mine", "git commit -qam later", "main|Merge host/main|mine|first| M b|?? new"},
		"a branch":         {"git switch -qc topic; git commit -qam mine", "git commit -qam later", "topic|Merge host/main|mine|first| M b|?? new"},
		"rewritten":        {"git commit -qam mine", "git commit -qam again --amend", "main|mine|again| M b|?? new"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, "seq 9 >a; seq 9 >b")
			// The guest may commit this, which the host goes on to change.
			p.host.sh("sed -i 1s/.*/draft/ a")
			p.sync()
			p.guest.sh("sed -i 9s/.*/guest/ a; " + c.guest + "; touch new")
			p.host.sh("sed -i 1s/.*/host/ a; " + c.host + "; echo dirty >>b")
			p.follows(OwnWork)
			p.integrates("")
			p.guest.wants(whereAmI, c.want)
			p.guest.wants("sed -n '1p; 9p' a", "host|guest")
			p.follows("")
			p.fetches("sandbox/box")
			p.host.wants("git diff --numstat main sandbox/box", "1\t1\ta|0\t0\tnew")
			p.applies("modified a|added new")
		})
	}
}

func TestIntegrateLeavesAConflictAsGitWould(t *testing.T) {
	for name, c := range map[string]struct {
		work, resolve, applied string
		why                    Why
	}{
		"committed":   {"git commit -qam mine", "git commit -qa --no-edit", "|branch sandbox/box in .", Midway},
		"uncommitted": {"true", "git reset -q; git stash drop -q", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, "echo 1 >a; echo 1 >b")
			p.guest.sh("echo guest >a; " + c.work)
			p.host.sh("echo host | tee a >b; git commit -qam later")
			p.integrates("a")
			p.guest.wants("git status --short a; grep -c '^[<>]' a; cat b", "UU a|2|host")
			p.follows(c.why)
			p.applies("busy a" + c.applied)
			p.host.wants("cat a", "host")

			p.guest.sh("echo both >a; " + c.resolve)
			p.follows("")
			p.applies("modified a" + c.applied)
			p.host.wants("cat a", "both")
		})
	}
}

func TestIntegratePoursInNoOtherBranch(t *testing.T) {
	p := newRepoPair(t, "touch a; git add a; git commit -qm zero; git branch old; touch b")
	p.guest.sh("touch mine; git add mine; git commit -qm mine")
	p.host.sh("git switch -q old; touch c; git add c; git commit -qm aside")
	done := expect.Must(p.Integrate(t.Context()))
	expect.Equal(t, len(done.Apart), 1)
	p.guest.wants(whereAmI+"; ls", "main|mine|first|zero|a|b|mine")
}

func TestAFileChangedOnBothSidesIsMergedOrNamed(t *testing.T) {
	p := newRepoPair(t, `seq 20 >a; printf 'a\r\nb\r\nc\r\n' >mixed; echo 1 >clash`)
	p.guest.sh("echo guest | tee -a a mixed >clash")
	for _, word := range []string{"first", "second"} {
		p.host.sh("sed -i 1s/^[a-z0-9]*/" + word + "/ a mixed clash")
		for range 2 {
			expect.Equal(t, fmt.Sprint(p.sync().Held), "[clash]")
		}
		p.guest.wants("head -1 a; tail -1 a; cat mixed clash", word+"|guest|"+word+"\r|b\r|c\r|guest|guest")
	}
	p.applies("modified a|conflict clash|modified mixed")
}

func TestAnOpenFileIsNotReplaced(t *testing.T) {
	p := newRepoPair(t, "seq 9 | tee log >gone")
	open := func(s side, name string) *os.File {
		return expect.Must(os.OpenFile(s.dir+"/"+name, os.O_WRONLY|os.O_APPEND, 0))
	}
	log, gone := open(p.guest, "log"), open(p.guest, "gone")
	p.host.sh("sed -i 1s/.*/host/ log; rm gone")
	expect.Equal(t, fmt.Sprint(p.sync().Open), "[gone log]")
	expect.Must(log.WriteString("guest\n"))
	expect.OK(t, log.Close())
	expect.OK(t, gone.Close())
	p.sync()
	p.guest.wants("ls; sed -n '1p; $p' log", "log|host|guest")

	log = open(p.host, "log")
	p.applies("busy log")
	expect.OK(t, log.Close())
	p.applies("modified log")
}

func TestAPartOfAWorkTreeKeepsItsBranch(t *testing.T) {
	p := newPair(t)
	p.host.sh("git init -q; mkdir web; cd web; echo 1 >a; echo 1 >b; git add -A; git commit -qm first")
	p.Dir += "/web"
	p.sync()
	p.guest.sh("echo guest >a")
	p.host.sh("echo 2 >web/b; git commit -qam two; echo mine >web/notes")
	p.follows("")
	p.fetches("sandbox/box")
	p.host.wants("git diff --name-only main sandbox/box; git switch -qc other; echo 3 >web/b; git commit -qam three", "web/a")
	p.follows(OwnWork)
	p.guest.wants("cat b", "2")
	p.integrates("")
	p.guest.wants("cat a b", "guest|3")
}

func TestFollowingKeepsWhatIsOnlyStaged(t *testing.T) {
	p := newRepoPair(t, "echo 1 | tee a >b")
	p.guest.sh("echo staged >a; git add a; echo 1 >a")
	p.host.sh("echo 2 >b; git commit -qam two")
	p.follows("")
	p.guest.wants("git show :a", "staged")
	p.host.sh("echo 2 >a; git commit -qam three")
	p.follows("")
	p.guest.wants("git status --short; git show "+workcopy.StagedRef+":a", "staged")
}

func TestCommittingAnApplyWhileTheGuestGoesOnIsNoConflict(t *testing.T) {
	const commit = "git add -A; git commit -qm mine"
	for _, first := range []string{commit, "true"} {
		for _, second := range []string{commit, "true"} {
			p := newRepoPair(t, "echo 0 | tee a >b")
			p.guest.sh("echo aside >b; " + commit + "; echo 1 | tee a >new; " + first)
			p.applies("modified a|modified b|added new|branch sandbox/box in .")
			p.guest.sh("echo 2 | tee a >new; " + second)
			p.host.sh("git add -A; git commit -qm taken")
			p.integrates("")
			p.guest.wants("cat a b new; git stash list; git merge-base --is-ancestor host/main HEAD", "2|aside|2")
			p.fetches("sandbox/box")
			p.host.wants("git diff --numstat main sandbox/box", "1\t1\ta|1\t1\tnew")
		}
	}
}

func TestCommittingWhatTheGuestHasBuiltOnIsNoConflict(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a")
	p.host.sh("seq 9 >new; sed -i 5s/.*/mine/ a")
	p.sync()
	p.guest.sh("sed -i 6s/.*/guest/ a new; git add -A; git commit -qm work")
	p.host.sh("git add -A; git commit -qm mine")
	p.integrates("")
	p.guest.wants("git status --short; git stash list; sed -sn 5,6p a new", "mine|guest|5|guest")
	p.fetches("sandbox/box")
	p.host.wants("git diff --numstat main sandbox/box", "1\t1\ta|1\t1\tnew")
}

func TestRepositoriesWithinFollowOrStayWithTheOuterOne(t *testing.T) {
	p := newRepoPair(t, `(git init -q ../lib; cd ../lib; echo 1 >l; git add l; git commit -qm lib); echo 1 >a
		git submodule -q add ../lib third_party/lib`)
	const update = "(cd third_party/lib; echo more >>l; git commit -qam more); git commit -qam update"
	p.host.sh("git clone -q ../lib vendor/clone; git worktree add -q .trees/x; echo dirty | tee a vendor/clone/l >.trees/x/a; " + update)
	p.follows("")
	p.agree()
	p.guest.sh("echo guest >b; git add b; git commit -qm mine")
	p.host.sh(update)
	p.follows(OwnWork)
	p.guest.wants("git status --short -uno; cat third_party/lib/l", "1|more")
	p.integrates("")
	p.guest.wants("git status --short -uno; cat third_party/lib/l; echo guest >vendor/clone/new", "1|more|more")
	p.fetches("sandbox/box|sandbox/box")
	p.applies("added b|added vendor/clone/new")
}
