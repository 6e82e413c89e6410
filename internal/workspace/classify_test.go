package workspace

import (
	"strings"
	"testing"
	"time"
)

func TestTidyingInTheGuestRevertsNothing(t *testing.T) {
	for script, reverted := range map[string]string{
		"git reset -q --hard; git clean -fdq":    "reverted a|reverted d/notes|reverted gone",
		"git stash -uq":                          "reverted a|reverted d/notes|reverted gone",
		"git checkout -q a":                      "reverted a",
		"git show HEAD:a >a":                     "reverted a",
		"git checkout -q HEAD~ -- b":             "reverted b",
		"git reset -q --hard HEAD~":              "reverted a|reverted b|reverted gone|reverted later",
		"git switch -qf --detach HEAD~; rm -r d": "reverted a|reverted b|reverted d/notes|reverted gone|reverted later",
	} {
		t.Run(script, func(t *testing.T) {
			p := newRepoPair(t, "for f in a b gone; do echo 1 >$f; done; git add -A; git commit -qm zero; echo 2 >b; touch later")
			p.host.sh("echo mine >>a; mkdir d; echo notes >d/notes; rm gone")
			p.sync()
			p.guest.sh(script)
			if lacking := p.sync().LostEdits; !strings.Contains(script, "HEAD~") && "reverted "+strings.Join(lacking, "|reverted ") != reverted {
				t.Errorf("a command is told of %s", lacking)
			}
			p.applies(reverted)
			p.fetches("")
			p.host.wants("cat a b d/notes later; test ! -e gone", "1|mine|2|notes")
			p.integrates("")
			p.agree()
		})
	}
}

func TestARevertIsTakenWhenItIsNamed(t *testing.T) {
	p := newRepoPair(t, "mkdir d; echo 1 >d/a")
	p.host.sh("echo mine | tee -a d/a >d/notes")
	p.sync()
	p.guest.sh("git stash -uq")
	p.applies("reverted d/a|reverted d/notes", "d")
	backup := side{t, p.applies("deleted d/notes|modified d/a", "d/a", "d/notes").Backup}
	backup.wants("cat d/a d/notes", "1|mine|mine")
	p.host.wants("git status --short", "")
}

func TestAnEditAfterAResetKeepsTheUsersLines(t *testing.T) {
	for script, want := range map[string]string{
		"git checkout -q a; sed -i 1s/.*/guest/ a":                           "merged a",
		"cp a ../stale; git show HEAD:a | sed 1s/.*/guest/ >a":               "merged a|reverted a",
		"git checkout -q a; echo guest >>a; git add a":                       "conflict a",
		"git stash -q; git stash pop -q; sed -i 's/mine/mine, and guest/' a": "modified a",
		"sed -i 's/mine/mine, and guest/' a":                                 "modified a",
	} {
		t.Run(script, func(t *testing.T) {
			p := newRepoPair(t, "seq 9 >a")
			p.host.sh("echo mine >>a")
			p.sync()
			p.guest.sh(script)
			p.applies(want)
			p.host.sh("grep -q mine a; grep -q guest a*")
		})
	}
}

func TestTheHostsLaterCommitsAreNeverReverted(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a; echo 1 >b")
	p.guest.sh("echo fix >>a; git commit -qam fix")
	p.host.sh("sed -i 1s/.*/mine/ a b; echo new >c; git add -A; git commit -qm mine")
	p.follows(OwnWork)
	p.guest.sh("git reset -q --hard; git clean -fdq")
	p.applies("merged a|branch sandbox/box in .")
	p.host.wants("sed -n '1p; $p' a; cat b c", "mine|fix|mine|new")
}

func TestWorkOnAnOlderCommitIsMergedOntoTheHosts(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a; git add a; git commit -qm zero; sed -i 1s/.*/mine/ a; touch b")
	p.guest.sh("git switch -qc fix HEAD~; echo fix >>a; git commit -qam fix")
	p.applies("merged a|branch sandbox/box in .|reverted b")
	p.guest.sh("sed -i s/fix/better/ a")
	p.applies("merged a|reverted b")
	p.host.wants("sed -n '1p; $p' a; ls", "mine|better|a|b")
}

func TestGoingBackToAnOwnCommitRevertsNoAppliedWork(t *testing.T) {
	for _, script := range []string{"git stash -q", "git reset -q --hard HEAD~", "git reset -q --hard HEAD~2"} {
		p := newRepoPair(t, "echo 0 >a")
		p.guest.sh("for n in 1 2; do echo $n >a; git commit -qam $n; done; echo 3 >a")
		p.applies("modified a|branch sandbox/box in .")
		p.sync()
		p.guest.sh(script)
		p.applies("reverted a")
	}
}

func TestWhatTheGuestMeansIsApplied(t *testing.T) {
	p := newRepoPair(t, "echo 'a b' >format; echo 1 >own; echo 1 >dirty; echo 1 >old; git add -A; git commit -qm zero; echo 2 >old")
	p.host.sh("echo 'a   b' >format; echo mine >>dirty")
	p.sync()
	p.guest.sh("echo 'a b' >format; rm dirty; echo 2 >own; git commit -qm two own")
	p.applies("deleted dirty|modified format|modified own|branch sandbox/box in .")
	p.guest.sh("echo 1 | tee own >old; git commit -qm back own old")
	p.applies("modified old|modified own|branch sandbox/box in .")
}

func TestTheRenameOfAnUntrackedFileIsApplied(t *testing.T) {
	p := newRepoPair(t, "echo 1 >tracked")
	p.host.sh("echo new >draft; mv tracked renamed")
	p.sync()
	p.guest.sh("mv draft final; git checkout -q tracked; rm renamed")
	p.applies("deleted draft|added final|reverted renamed|reverted tracked")
}

func TestADiscardedEditDoesNotComeBackAsTheGuests(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a")
	p.host.sh("sed -i 1s/.*/draft/ a")
	p.sync()
	p.guest.sh("git stash -q")
	p.host.sh("git checkout -q a")
	p.sync()
	p.guest.sh("git stash pop -q; echo guest >>a")
	p.applies("merged a")
	p.host.wants("sed -n '1p; $p' a", "1|guest")
}

func TestAChangeThatTheHostHappensToHaveStaysTheGuests(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a")
	p.guest.sh("echo work >>a")
	for _, script := range []string{"echo work >>a", "sed -i 1s/.*/mine/ a", "git checkout -q a"} {
		p.host.sh(script)
		p.sync()
		p.guest.wants("tail -1 a", "work")
	}
	p.applies("modified a")
}

func TestALargeFileBlocksNoOther(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh("truncate -s 5G core; echo 1 | tee work >more")
	p.applies("added work", "work")
	done, err := p.Apply(t.Context(), nil)
	if p.wantsOutcomes(done, "added more"); err == nil {
		t.Error("the large file was passed over in silence")
	}
}

func TestOutputTakesOnlyWhatTheGuestWrote(t *testing.T) {
	p := newRepoPair(t, "mkdir docs; echo '*.o' >.gitignore; seq 9 | tee docs/stale docs/both docs/reset docs/deleted >docs/old.o")
	p.host.sh("echo mine >>docs/reset")
	p.sync()
	p.Started = time.Now()
	time.Sleep(20 * time.Millisecond) // for the clock of files to pass it
	p.host.sh("cd docs; sed -i 1s/.*/mine/ stale both; echo mine >new.o")
	p.guest.sh("cd docs; git checkout -q reset; rm deleted; mkdir empty; echo guest | tee -a both new.o old.o >private.o; chmod 600 private.o; touch -d 2001-01-01 private.o")
	p.outputs("merged docs/both|conflict docs/new.o|added docs/old.o|added docs/private.o|reverted docs/reset", "docs")
	p.host.wants("cd docs; head -qn1 stale both new.o old.o deleted; tail -1 reset; date -r private.o +%Y; stat -c %a private.o; test -d empty", "mine|mine|mine|guest|1|mine|2001|600")
	if done, _, err := p.undo(); err != nil || len(done.Restored) != 4 {
		t.Errorf("undid %+v: %v", done, err)
	}
	p.host.wants("cd docs; ls; tail -qn1 both old.o", "both|deleted|empty|new.o|old.o|reset|stale|9|9")
}

func TestAnOutputMayLieBehindALinkInTheGuest(t *testing.T) {
	p := newRepoPair(t, "echo 'bin*' >.gitignore")
	p.guest.sh("mkdir -p ../built/app; echo 1 >../built/app/main; ln -s ../built bin")
	p.outputs("added bin/app/main", "bin/app")
	p.host.wants("test ! -L bin; cat bin/app/main", "1")
	if _, err := p.Output(t.Context(), []string{".git/config"}); err == nil {
		t.Error("git's own was passed over in silence")
	}
}

func TestAFixThatRestoresAnOldVersionIsAppliedUnlessItMayBeAStaleCopy(t *testing.T) {
	p := newRepoPair(t, "echo good | tee a >b; git add -A; git commit -qm zero; echo bug >a")
	p.guest.sh("cp b ../copy")
	p.host.sh("echo better >b; git commit -qam later")
	p.sync()
	p.guest.sh("echo good >a; cp ../copy b")
	p.applies("modified a|reverted b")
}

func TestRemovingTheUsersNewLineIsAppliedOrNamed(t *testing.T) {
	const lint = "sed -i '/unused/d; 9s/.*/fixed/' a"
	p := newPair(t)
	p.host.sh("git init -q; seq 20 >a; git add a; git commit -qm first; sed -i '1a unused' a")
	p.sync()
	p.guest.sh(lint)
	p.applies("modified a")
	p.host.wants("grep -e unused -e fixed a; git commit -qam second", "fixed")
	p.sync()

	// Now the guest has had the file without the line, so its version may be a stale copy.
	p.host.sh("sed -i '1a unused' a")
	p.sync()
	p.guest.sh(lint + "; echo more >>a")
	p.host.sh("sed -i 15s/.*/later/ a")
	p.sync()
	p.guest.wants("grep -e unused -e later a", "later")
	p.applies("merged a|reverted a")
	p.undoes("a", "")
	p.applies("modified a", "a")
	p.host.wants("grep -e unused -e later -e more a", "later|more")
}

func TestALinkedWorkTreeOfTheGuestsIsNoChange(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh("git worktree add -q .trees/try; cd .trees/try; echo 2 >a")
	if done := p.applies(""); len(done.WorkTrees) != 1 {
		t.Errorf("its uncommitted change was passed over: %+v", done)
	}
	p.guest.sh("git -C .trees/try commit -qam try")
	p.fetches("sandbox/box-try")
	p.isClean()
}

func TestAResetRevertsNoEditThatReplacedAppliedWork(t *testing.T) {
	p := newRepoPair(t, "seq 20 >a")
	p.guest.sh("sed -i 1s/.*/discarded/ a")
	p.applies("modified a")
	p.host.sh("git checkout -q a; sed -i 10s/.*/mine/ a")
	p.sync()
	p.guest.sh("git reset -q --hard; echo guest >>a")
	p.applies("merged a")
	p.host.wants("sed -n '1p; 10p; $p' a", "1|mine|guest")
}
