package workspace

import (
	"fmt"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// leaks prints each place in a repository or its files that has the word SECRET.
const leaks = "grep -rl SECRET . || true; git cat-file --batch-all-objects --batch | grep -a SECRET || true"

func TestEncryptedFilesTravelInTheirStoredForm(t *testing.T) {
	memorytest.Need(t, "git-crypt")
	for name, setUp := range map[string]string{
		"git-crypt": "git-crypt init 2>/dev/null; echo 'vault/* filter=git-crypt' >.gitattributes",
		"another":   "git config filter.own.clean base64; git config filter.own.smudge 'base64 -d'; echo 'vault/* filter=own' >.gitattributes",
	} {
		t.Run(name, func(t *testing.T) {
			p := newRepoPair(t, setUp+"; mkdir vault; echo SECRET one >vault/a; echo 1 >a")
			p.guest.wants("git status --short; "+leaks, "")
			p.host.sh("echo SECRET two >vault/a; git commit -qam two; echo SECRET three | tee vault/a >vault/new")
			expect.Equal(t, fmt.Sprint(p.sync().Hidden), "[{vault/a encrypted by git} {vault/new encrypted by git}]")
			p.guest.wants("git status --short; "+leaks+"; echo 2 >a; cp vault/a vault/copy; git add -A; git commit -qm work", "")
			p.applies("modified a|branch sandbox/box in .|refused vault/copy")
			p.host.wants("git diff --name-only main sandbox/box; cat vault/a", "a|vault/copy|SECRET three")

			// Nor does the loss of the rule let them in.
			p.guest.sh("rm .gitattributes")
			p.applies("deleted .gitattributes", ".gitattributes")
			p.sync()
			p.guest.wants(leaks, "")
		})
	}
}

func TestAnIncludedSecretNeverEntersHistoryInTheClear(t *testing.T) {
	memorytest.Need(t, "git-crypt")
	p := newPair(t)
	p.Include = []string{"keys"}
	p.host.sh("git init -q; git-crypt init 2>/dev/null; echo 'keys filter=git-crypt' >.gitattributes; echo SECRET >keys; git add -A; git commit -qm first")
	p.sync()
	p.guest.wants("touch keys; git status --short; cat keys; echo more >>keys; touch a; git add -A; git commit -qm work", "SECRET")
	expect.Equal(t, fmt.Sprint(p.fetches("sandbox/box").Branches[0].Unencrypted), "[keys]")
	p.applies("added a|modified keys")
	p.host.wants("git diff --name-only main sandbox/box; "+leaks, "a|./keys")
}

func TestLFSFilesTravelWhole(t *testing.T) {
	memorytest.Need(t, "git-lfs")
	p := newRepoPair(t, "git lfs install --local >/dev/null; git lfs track '*.bin' 'a b.dat' >/dev/null; echo one | tee a.bin b.bin >'a b.dat'; echo 1 >a")
	p.guest.wants("touch *.*; git status --short; rm a.bin; git checkout -q a.bin; cat a.bin", "one")
	p.host.sh("echo two, longer >a.bin; git commit -qam two; echo dirty >'a b.dat'")
	p.follows("")
	p.guest.wants("git status --short; cat a.bin; echo 2 >a; echo committed >b.bin; git commit -qam work; echo uncommitted >c.bin", ` M "a b.dat"|two, longer`)
	p.fetches("sandbox/box")
	p.host.wants("git diff --name-only main sandbox/box; git stash -q; git switch -q sandbox/box; cat b.bin c.bin; git status --short; git lfs fsck", "a|b.bin|c.bin|committed|uncommitted|Git LFS fsck OK")
}

func TestAPointerDoesNotReplaceItsFile(t *testing.T) {
	memorytest.Need(t, "git-lfs")
	p := newRepoPair(t, "git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null; echo real >x.bin")
	p.guest.sh("git show HEAD:x.bin >x.bin")
	p.applies("reverted x.bin")
	p.applies("refused x.bin", "x.bin")
	p.host.wants("cat x.bin", "real")
}

func TestASparseCheckoutIsClean(t *testing.T) {
	for _, index := range []string{"--sparse-index", "--no-sparse-index"} {
		p := newPair(t)
		p.host.sh("git init -q; mkdir in out; echo 1 | tee in/a >out/a; git add -A; git commit -qm first; git sparse-checkout set --cone " + index + " in")
		p.sync()
		p.guest.wants("git status --short; ls", "in")
		p.host.sh("git sparse-checkout add out; mkdir far; echo 2 | tee out/a out/b >far/c; git add --sparse -A; git commit -qm two; git sparse-checkout set in")
		p.follows("")
		p.guest.wants("git status --short; ls; echo 2 >in/a; git add -A; git commit -qm work", "in")
		p.fetches("sandbox/box")
		p.host.wants("git diff --name-only main sandbox/box; git sparse-checkout add out", "in/a")
		p.follows("")
		p.guest.wants("git status --short; cat out/b", "2")
	}
}
