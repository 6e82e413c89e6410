package workspace

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestFetchBringsAllWorkAndTouchesNoFile(t *testing.T) {
	p := newRepoPair(t, "for f in a b gone; do echo 1 >$f; done")
	p.guest.sh("echo 2 | tee a >back; git add -A; git commit -qm mine; git tag v1 $(git commit-tree -m tagged HEAD^{tree}); echo 2 >b; rm gone back; ln -s a link")
	const look = "ls -li --full-time; cat .git/HEAD; cksum .git/index"
	before := p.host.sh(look)
	first := p.fetches("sandbox/box|sandbox/box-v1").Branches[0]
	expect.Equal(t, p.host.sh(look), before)
	p.host.wants("git log --format=%s sandbox/box; git diff --name-status main sandbox/box; git fsck --strict", "Uncommitted work of the sandbox box|mine|first|M\ta|M\tb|D\tgone|A\tlink")
	p.host.wants("git rev-parse sandbox/box~", p.guest.sh("git rev-parse HEAD"))
	p.isClean()
	expect.Equal(t, p.fetches("sandbox/box").Branches[0].Commit, first.Commit)

	// The commit of uncommitted work gives way to the next, but not once the user has built on it.
	p.guest.sh("echo 3 >b")
	expect.Equal(t, expect.Must(p.Unapplied(t.Context())).IsEmpty(), false)
	p.fetches("sandbox/box")
	p.host.wants("git show sandbox/box:b sandbox/box@{1}:b; git branch -f sandbox/box $(git commit-tree -p sandbox/box -m more main^{tree})", "3|2")
	p.guest.sh("echo 4 >b")
	p.fetches("sandbox/box-2")
	p.host.sh("git branch -qD sandbox/box-2")
	expect.Equal(t, expect.Must(p.Unapplied(t.Context())).IsEmpty(), false)
}

func TestABranchHoldsNoneOfTheHostsUncommittedEdits(t *testing.T) {
	for name, work := range map[string]string{"committed": "git add -A; git commit -qm mine", "uncommitted": "true"} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, "seq 9 | tee both only gone >gone-too")
			p.host.sh("echo mine | tee -a both only >notes; rm gone")
			p.sync()
			p.guest.sh("echo guest >>both; " + work)
			p.host.sh("echo more >>only")
			p.sync()
			done := p.fetches("sandbox/box")
			p.host.wants("git log --format= --numstat main..sandbox/box; git show sandbox/box:both | tail -2", "1\t0\tboth|9|guest")
			expect.Equal(t, fmt.Sprint(done.Branches[0].WithoutHostEdits), map[string]string{"committed": "[both gone notes only]", "uncommitted": "[]"}[name])
			p.host.wants("git cat-file --batch-all-objects --batch | grep -ac mine$ || true", map[string]string{"committed": "1", "uncommitted": "0"}[name])

			p.guest.sh("echo again >gone-too; git add -A; git commit -qm again")
			p.fetches("sandbox/box")
			p.host.wants("git diff --name-only main sandbox/box", "both|gone-too")
		})
	}
}

func TestACommitOnAnotherBranchIsCleanedAfterTheHostHasMovedOn(t *testing.T) {
	p := newRepoPair(t, "echo 1 | tee a >b")
	p.host.sh("echo draft >>b")
	p.sync()
	p.guest.sh("git switch -qc topic; echo 2 >a; git commit -qam mine; git switch -q main")
	p.host.sh("echo done >b; git commit -qam later")
	p.follows("")
	p.fetches("sandbox/box-topic")
	p.host.wants("git show --format= --name-only sandbox/box-topic", "a")
}

func TestFetchStoresLineEndsAsGitWould(t *testing.T) {
	p := newRepoPair(t, `echo '*.bat text eol=crlf' >.gitattributes; printf '1\r\n2\r\n' | tee a.bat >raw`)
	p.host.sh(`printf 'mine\r\n' >>a.bat`)
	p.sync()
	p.guest.sh(`printf 'guest\r\n' | tee -a a.bat raw >new.bat`)
	p.fetches("sandbox/box")
	p.host.wants("git show sandbox/box:a.bat sandbox/box:new.bat sandbox/box:raw", "1|2|guest|guest|1\r|2\r|guest\r")
}

func TestFetchNeedsARepository(t *testing.T) {
	p := newPair(t)
	p.sync()
	_, err := p.Fetch(t.Context())
	expect.Error(t, err, "is not a git repository")
}

func TestARenameCarriesNoEditOfTheHostsIntoTheBranch(t *testing.T) {
	for _, work := range []string{"git commit -qam mine", "true"} {
		p := newRepoPair(t, "seq 9 >a; seq 20 29 >b")
		p.host.sh("echo mine | tee -a a b")
		p.sync()
		p.guest.sh("git mv a a2; git mv b b2; sed -i 1s/.*/guest/ b2; " + work)
		p.fetches("sandbox/box")
		p.host.wants("git grep -e mine -e guest sandbox/box", "sandbox/box:b2:guest")
		p.guest.sh("sed -i 1s/.*/guest/ a2; git commit -qam more")
		p.fetches("sandbox/box")
		p.host.wants("git log -p main..sandbox/box | grep -c +mine || true", "0")
	}
}

func TestABranchWhoseWorkTheHostHasCommittedIsUsedAgain(t *testing.T) {
	p := newRepoPair(t, "echo 0 >a")
	for _, n := range []string{"1", "2"} {
		p.guest.sh("echo " + n + " >a; git commit -qam mine")
		p.applies("modified a|branch sandbox/box in .")
		p.host.sh("git commit -qam squashed")
		p.follows("")
	}
}

func TestAFileThatTheGuestHasStoppedTrackingStaysOutOfTheBranch(t *testing.T) {
	p := newRepoPair(t, "echo 1 >local")
	p.guest.sh("git rm -q --cached local; echo local >.gitignore; git add -A; git commit -qm untrack")
	p.fetches("sandbox/box")
	p.host.wants("git ls-tree --name-only sandbox/box", ".gitignore")
}

func TestDiscardingAnApplyTakesNothingFromTheGuestsCommits(t *testing.T) {
	p := newRepoPair(t, "echo 1 | tee a b >c")
	p.guest.sh("echo 2 >a; git commit -qam mine; echo 2 >b")
	p.applies("modified a|modified b|branch sandbox/box in .")
	p.host.sh("git checkout -q .")
	expect.Equal(t, p.sync().Discarded, []string{"a", "b"})
	p.guest.sh("echo 2 >c; git commit -qam more")
	p.fetches("sandbox/box")
	p.host.wants("git diff --name-only main sandbox/box", "a|c")
}

func TestAnEditThatTakesBackAnotherStaysOutOfTheBranch(t *testing.T) {
	p := newRepoPair(t, "seq 20 >a")
	p.host.sh("sed -i 1s/.*/draft/ a")
	p.sync()
	p.host.sh("git checkout -q a; sed -i 10s/.*/mine/ a")
	p.sync()
	p.guest.sh("echo guest >>a; git commit -qam work")
	_, err := p.Fetch(t.Context())
	check(t, err)
	p.host.wants("git show sandbox/box:a | sed -n '1p; 10p; $p'", "1|10|guest")
}

func TestABranchHoldsOnlyTheGuestsLinesOfAnUntrackedFile(t *testing.T) {
	for _, commit := range []string{"true", "git add -A; git commit -qm work"} {
		p := newRepoPair(t, "touch a")
		p.host.sh(`printf 'mine 1\n}\nmine 2' | tee notes >shorter; printf 'mine\0' >binary`)
		p.sync()
		p.guest.sh(`printf '\nguest 1\n}\n' | tee -a notes >>binary; sed -i 1d shorter; ` + commit)
		p.guest.sh("sed -i '1i guest 2' notes; " + commit)
		for range 2 {
			expect.Equal(t, p.fetches("sandbox/box").Branches[0].WithoutHostEdits, []string{"binary", "notes", "shorter"})
		}
		p.host.wants("git ls-tree --name-only sandbox/box; git show sandbox/box:notes", "a|notes|guest 2|guest 1|}")
		p.host.wants("git cat-file --batch-all-objects --batch | grep -ac ^mine || true", "0")

		// The whole change stays pending, and arrives by apply.
		expect.Equal(t, expect.Must(p.Unapplied(t.Context())).IsEmpty(), false)
		p.applies("modified binary|modified notes|modified shorter")
		p.agree()
		p.isClean()
		p.host.sh("git add -A; git commit -qm all")
		p.follows("")
		p.guest.wants("git status --short", "")
	}
}

func TestAnEditOfAnUntrackedFileIsNamedEvenWithoutABranch(t *testing.T) {
	p := newRepoPair(t, "touch a")
	p.host.sh("seq 3 >notes")
	p.sync()
	p.guest.sh("sed -i 2d notes")
	expect.Equal(t, p.fetches("").Branches[0].WithoutHostEdits, []string{"notes"})
	p.applies("modified notes")
}

func TestAnUntrackedFileStaysOutOfTheBranchAfterASync(t *testing.T) {
	p := newRepoPair(t, "touch a")
	p.host.sh("echo mine >notes")
	p.sync()
	p.guest.sh("echo guest >>notes; git add -A; git commit -qm work")
	p.host.sh("echo later >a; git commit -qam later")
	p.integrates("")
	p.guest.wants("cat notes; echo more >>notes; git commit -qam more", "mine|guest")
	p.fetches("sandbox/box")
	p.host.wants("git show sandbox/box:notes; git log -p sandbox/box | grep -c mine || true", "guest|more|0")
}

func TestAnUntrackedFileStaysOutOfTheBranchUnderANewName(t *testing.T) {
	for _, commit := range []string{"true", "git add -A; git commit -qm work"} {
		p := newRepoPair(t, "echo tracked | tee a >b")
		p.host.sh(`for f in 1 2 3 4; do seq -f "mine $f %g" 5 >notes$f; done; printf 'mine\0' >binary`)
		p.sync()
		p.host.sh("echo mine later >>notes1")
		p.sync()
		p.guest.sh("mv notes1 moved; cp notes2 copied; mv notes3 edited; sed -i 2iguest edited; cp notes4 b; mv binary moved.bin; echo new >new; " + commit)
		for range 2 {
			named := p.fetches("sandbox/box").Branches[0].WithoutHostEdits
			for _, path := range []string{"b", "copied", "edited", "moved", "moved.bin"} {
				expect.Equal(t, slices.Contains(named, path), true)
			}
		}
		p.host.wants("git ls-tree --name-only sandbox/box; git show sandbox/box:b sandbox/box:edited", "a|b|edited|new|tracked|guest")
		p.host.wants("git cat-file --batch-all-objects --batch | grep -ac ^mine || true", "0")
		expect.Equal(t, expect.Must(p.Unapplied(t.Context())).IsEmpty(), false)
		p.applies("deleted binary|deleted notes1|modified b|added copied|added edited|added moved|added moved.bin|added new|reverted notes3")
		p.host.wants("cmp notes2 copied; cmp notes4 b; wc -l <moved; wc -l <edited; wc -c <moved.bin", "6|6|5")
		expect.Must(p.Fetch(t.Context()))
		p.host.wants("git cat-file --batch-all-objects --batch | grep -ac ^mine || true", "0")
	}
}

func TestACommittedCopyOfAnUntrackedFileStaysOutAfterEditsAndASync(t *testing.T) {
	p := newRepoPair(t, "touch a")
	p.host.sh("seq -f 'mine %g' 5 >notes; seq -f 'mine too %g' 5 >draft")
	p.sync()
	p.guest.sh("cp notes copied; mv draft moved; git add -A; git commit -qm copy")
	p.fetches("sandbox/box")
	p.guest.sh("echo guest | tee -a copied >>moved; git commit -qam edit; echo more >>copied")
	p.fetches("sandbox/box")
	p.host.wants("git show sandbox/box:copied sandbox/box:moved", "guest|more|guest")
	p.host.sh("echo later >a; git commit -qam later")
	p.integrates("")
	p.guest.wants("wc -l <copied; wc -l <moved; echo last >>moved; git commit -qam last", "7|6")
	p.fetches("sandbox/box")
	p.host.wants("git show sandbox/box:copied sandbox/box:moved", "guest|more|guest|last")
	p.host.wants("git cat-file --batch-all-objects --batch | grep -ac ^mine || true", "0")
}

func TestAnUntrackedBackupDoesNotHideATrackedFilesRename(t *testing.T) {
	p := newRepoPair(t, "seq 20 >a; seq 30 60 >b")
	p.host.sh("cp a a.bak; cp b b.bak; echo mine >>b.bak")
	p.sync()
	p.guest.sh("git mv a c; git mv b d; echo guest >>d; git commit -qm move c d a b")
	expect.Equal(t, len(p.fetches("sandbox/box").Branches[0].WithoutHostEdits), 0)
	p.host.wants("git show sandbox/box:c | wc -l; git show sandbox/box:d | wc -l", "20|32")
}
