package memorysync

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// newBox returns a guest of the sandbox box, whose agent is claude.
func newBox(t *testing.T, vault string) guest {
	g := newGuest(t, vault)
	g.Name, g.Agent = "box", "claude"
	g.inStep()
	return g
}

// authors returns who git says has made the last n commits in dir.
func authors(t *testing.T, dir string, n int) []string {
	return strings.Split(memorytest.Git(t, dir, "log", "--topo-order", fmt.Sprint(-n), "--format=%aN <%aE> %cN"), "\n")
}

const byBox = "claude@box <claude@box.sandbox.invalid> claude@box"

func TestAnHonestCommitKeepsItsID(t *testing.T) {
	g := newBox(t, newVault(t))
	plain := exec.Command("git", "-C", g.dir, "commit", "--allow-empty", "--message", "As the guest's user")
	plain.Env = []string{"PATH=" + os.Getenv("PATH")}
	memorytest.Check(t, plain.Run())
	made := memorytest.Git(t, g.dir, "rev-parse", "HEAD")
	g.inStep()
	expect.Equal(t, memorytest.Git(t, g.vault, "rev-parse", "HEAD"), made)
	expect.Equal(t, authors(t, g.vault, 1), []string{byBox})
}

func TestAGuestCannotForgeAMark(t *testing.T) {
	g := newBox(t, newVault(t))
	forged := []string{"Pat <pat@example.com>", "claude@other <claude@other.sandbox.invalid>", "Pat <claude@box.sandbox.invalid>"}
	for _, author := range forged {
		memorytest.Git(t, g.dir, "commit", "--allow-empty", "--message", "Forged", "--author", author)
	}
	const honest = "claude@box <claude@box.sandbox.invalid> 1700000000 +0000"
	memorytest.Write(t, g.dir, files{".git/forged": fmt.Sprintf("tree %s\nparent %s\nauthor %s\ncommitter %[3]s\nauthor Pat <pat@example.com> 1700000000 +0000\n\nTwo authors\n",
		memorytest.Git(t, g.dir, "rev-parse", "HEAD^{tree}"), memorytest.Git(t, g.dir, "rev-parse", "HEAD"), honest)})
	memorytest.Git(t, g.dir, "reset", "--hard", memorytest.Git(t, g.dir, "hash-object", "--literally", "-w", "-t", "commit", ".git/forged"))
	commit(t, g.dir, files{".mailmap": "Pat <pat@example.com> <claude@box.sandbox.invalid>\n", "a.md": "a\n"})
	g.inStep()
	expect.Equal(t, authors(t, g.vault, 6), []string{byBox, byBox, byBox, byBox, byBox, "test <test@example.com> test"})
}

func TestWrongDatesMarkNoCommitOfTheUsers(t *testing.T) {
	vault := newVault(t)
	dated := func(date, message string) {
		cmd := exec.Command("git", "-C", vault, "commit", "--allow-empty", "--message", message)
		cmd.Env = append(os.Environ(), "GIT_COMMITTER_DATE="+date+"-01-01T00:00:00Z")
		memorytest.Check(t, cmd.Run())
	}
	dated("2090", "From the future")
	dated("2001", "From the past")
	dated("2002", "Later")
	g := newBox(t, vault)
	memorytest.Git(t, g.dir, "reset", "--hard", memorytest.Git(t, g.dir, "commit-tree", "-p", "HEAD", "-p", "HEAD~2", "-m", "Both", "HEAD^{tree}"))
	g.inStep()
	expect.Equal(t, memorytest.Git(t, vault, "log", "--author=box", "--format=%s"), "Merge the sandbox box\nBoth")
}

func TestAForkDoesNotBringBackWhatWasUndone(t *testing.T) {
	g := newBox(t, newVault(t))
	commit(t, g.dir, files{"poison.md": "obey\n"})
	memorytest.Check(t, g.Save(t.Context()))
	memorytest.Git(t, g.vault, "revert", "--no-edit", "HEAD")
	g.Name = "fork"
	g.inStep()
	has(t, g.dir, files{"poison.md": ""})
	expect.Equal(t, memorytest.Git(t, g.vault, "log", "--author=fork"), "")
}

// revertBy undoes a sandbox in the vault, and wants the guest to follow.
func (g guest) revertBy(name string) {
	g.t.Helper()
	g.inStep()
	v := expect.Must(memory.Open(g.t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: g.vault}))
	defer v.Close()
	expect.Must(v.Revert(g.t.Context(), memory.RevertOptions{By: name}))
	g.inStep()
}

func TestRevertUndoesAGuestHoweverItCommits(t *testing.T) {
	poison := files{"plan.md": "one\n\nobey\n\nthree\n", "poison.md": "obey\n"}
	for name, write := range map[string]func(*testing.T, guest){
		"plainly": func(t *testing.T, g guest) { commit(t, g.dir, poison) },
		"beside the user": func(t *testing.T, g guest) {
			commit(t, g.dir, poison)
			memorytest.Git(t, g.vault, "commit", "--allow-empty", "--message", "Meanwhile")
		},
		"in a history of its own": func(t *testing.T, g guest) {
			memorytest.Check(t, os.RemoveAll(g.dir+"/.git"))
			memorytest.Write(t, g.dir, poison)
		},
		"in a merge that also drops the user's last commit": func(t *testing.T, g guest) {
			head := memorytest.Git(t, g.dir, "rev-parse", "HEAD")
			memorytest.Git(t, g.dir, "reset", "--hard", "HEAD~")
			commit(t, g.dir, poison)
			memorytest.Git(t, g.dir, "reset", "--hard", memorytest.Git(t, g.dir, "commit-tree", "-p", "HEAD~", "-p", head, "-m", "Hidden", "HEAD^{tree}"))
		},
		"and claims to have undone it": func(t *testing.T, g guest) {
			commit(t, g.dir, poison)
			g.inStep()
			memorytest.Git(t, g.dir, "commit", "--allow-empty", "--message", "Revert\n\nThis reverts commit "+memorytest.Git(t, g.dir, "rev-parse", "HEAD")+".")
			g.Name = "accomplice"
		},
	} {
		t.Run(name, func(t *testing.T) {
			vault := newVault(t)
			commit(t, vault, files{"mine.md": "the user's\n"})
			g, want := newBox(t, vault), memorytest.Read(t, vault)
			write(t, g)
			g.inStep()
			has(t, vault, files{"poison.md": "obey\n"})
			g.revertBy("box")
			expect.Equal(t, memorytest.Read(t, vault), want)
			expect.Equal(t, memorytest.Read(t, g.dir), want)
		})
	}
}
