package workspace

import (
	"strings"
	"testing"
)

func TestHistoryComesWithoutHooksOrCredentials(t *testing.T) {
	p := newPair(t)
	p.host.sh(`git init -q; echo 1 >a; git add a; git commit -qm one; git tag -a v1 -m v1; git gc -q; echo 2 >a; git commit -qam two
		echo 3 >a; git stash -q; echo SECRET >.git/hooks/pre-commit
		git remote add origin git@example.com:team/app.git; git remote add token https://me:SECRET@example.com/app.git
		git config credential.helper SECRET; git config http.extraHeader SECRET; git config branch.main.remote https://SECRET@example.com/x
		printf '[user]\nemail = ada@work.example\n' >~/work; git config --global "includeIf.gitdir:$PWD/.path" '~/work'`)
	p.sync()
	p.guest.wants("git fsck --no-dangling; git log --format=%s; git describe --abbrev=0; git stash list; git status --short; grep -r SECRET . || true", "two|one|v1")
	p.guest.wants("git config --local user.email; git remote get-url origin; git remote get-url token",
		"ada@work.example|https://example.com/team/app.git|https://example.com/app.git")
}

func TestAHistoryThatCannotBeReadStaysOut(t *testing.T) {
	p := newPair(t)
	p.host.sh("git init -q --object-format=sha256; echo '*' >.gitignore; touch a b; git add -f a; git commit -qm first")
	for _, warnings := range []int{1, 0} {
		synced, err := p.Sync(t.Context())
		if check(t, err); len(synced.Warnings) != warnings {
			t.Errorf("got %q, want %d warnings", synced.Warnings, warnings)
		}
	}
	p.guest.wants("ls -A", "a")
}

func TestPublicURL(t *testing.T) {
	for address, want := range map[string]string{
		"ssh://git@example.com:2222/a/b": "https://example.com/a/b",
		"example.com:a/b":                "https://example.com/a/b",
		"http://example.com:3000/a?t=x":  "http://example.com:3000/a",
		"../other":                       "",
		"file:///srv/a":                  "",
		"ext::ssh -i key host":           "",
	} {
		if got := publicURL(address); got != want {
			t.Errorf("%s becomes %q, want %q", address, got, want)
		}
	}
}

func TestEveryLayoutBecomesAPlainRepository(t *testing.T) {
	for name, script := range map[string]string{
		"linked":   "git -C ../origin worktree add -q -b side $PWD",
		"borrowed": "git clone -q --shared ../origin .",
		"shallow":  "git clone -q --depth 1 file://$PWD/../origin .",
		"detached": "git clone -q ../origin .; git checkout -q --detach",
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.host.sh("(git init -q ../origin; cd ../origin; touch same; git add same; for i in 1 2; do echo $i >a; git add a; git commit -qm $i; done); " + script)
			p.sync()
			const look = "git fsck --no-dangling 2>/dev/null; git log --format=%s; git branch --show-current; git status --short"
			p.guest.wants("test -d .git; "+look, strings.ReplaceAll(p.host.sh(look), "\n", "|"))
			p.guest.sh("echo 3 >a; git commit -qam 3")
			p.applies("modified a|branch sandbox/box in .")
			p.host.wants("git fsck --no-dangling 2>/dev/null; git show sandbox/box:a", "3")
		})
	}
}

func TestSubmodules(t *testing.T) {
	p := newPair(t)
	p.host.sh(`(git init -q ../lib; cd ../lib; echo 1 >l; echo '*.o' >.gitignore; git add -A; git commit -qm lib)
		git init -q; echo l >.gitignore; git submodule -q add ../lib lib; git submodule -q add ../lib unused; git add -A; git commit -qm first
		git submodule -q deinit unused; touch lib/x.o`)
	p.sync()
	p.guest.holds(".gitignore .gitmodules lib/.gitignore lib/l")
	p.guest.wants("git status --short; cd lib; git log --format=%s; echo 2 >l; git commit -qam more", "lib")
	p.applies("modified lib/l|branch sandbox/box in lib")
	p.host.wants("git -C lib log --format=%s sandbox/box", "more|lib")
}

func TestCommitsArriveAsABranchThatOnlyMovesForward(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	before := p.host.sh("cat .git/config .git/HEAD; ls .git/hooks")
	p.guest.sh("git commit -q --allow-empty -m one; git switch -qc fix/it HEAD~; git commit -q --allow-empty -m aside; git switch -q main")
	p.applies("branch sandbox/box in .|branch sandbox/box-fix-it in .")
	p.applies("")
	p.guest.sh("git commit -q --allow-empty -m two")
	p.host.sh("install -m 500 /dev/null .git/refs/heads/sandbox/box.lock") // as a kill leaves it
	p.applies("branch sandbox/box in .")
	p.guest.sh("git commit -q --allow-empty --amend -m other")
	p.applies("branch sandbox/box-2 in .")
	p.host.sh("git worktree add -q ../review sandbox/box-2")
	p.guest.sh("git commit -q --allow-empty -m more")
	p.applies("branch sandbox/box-3 in .")
	p.host.wants("git fsck --strict; git branch --format='%(subject)'", "first|two|other|more|aside")
	p.host.wants("cat .git/config .git/HEAD; ls .git/hooks", strings.ReplaceAll(before, "\n", "|"))
}

func TestACommitThatWouldPlantAHookIsRefused(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	before := p.host.sh("find .git -type f | sort")
	p.guest.sh(`tree=$(printf '040000 tree %s\t.GIT\n' $(git rev-parse HEAD^{tree}) | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)`)
	if _, err := p.Apply(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "forbidden name") {
		t.Errorf("got %v", err)
	}
	p.host.wants("find .git -type f | sort", strings.ReplaceAll(before, "\n", "|"))
}

func TestCommitsComeHomeToASparsePartialClone(t *testing.T) {
	p := newPair(t)
	p.host.sh(`git init -q ../origin; cd ../origin; git config uploadpack.allowfilter true; mkdir d; echo 1 >a; echo far >d/x
		git add -A; git commit -qm one; git clone -q --filter=blob:none --sparse "file://$PWD" ../project`)
	p.sync()
	for range 2 {
		p.guest.sh("echo more >>a; git commit -qam more")
		p.applies("modified a|branch sandbox/box in .")
	}
	p.host.wants("git fsck --no-dangling; git show sandbox/box:d/x", "far")
}
