package memorysync

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func forgetText(t *testing.T, vault, text string) {
	t.Helper()
	v := expect.Must(memory.Open(t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: vault}))
	defer v.Close()
	expect.OK(t, v.Forget(t.Context(), expect.Must(v.FindTexts(t.Context(), []string{text}))))
}

func TestAGuestForgetsAndKeepsItsOwnWork(t *testing.T) {
	g := newGuest(t, newVault(t))
	commit(t, g.vault, files{"user.md": "mine\nan okapi\n"})
	g.inStep()
	commit(t, g.dir, files{"saved.md": "saved\nan okapi\n"})
	expect.OK(t, g.Save(t.Context())) // as when it stops: the vault has a copy, and the guest its original
	commit(t, g.dir, files{"own.md": "its own\nthe OKAPI\n"})
	memorytest.Write(t, g.dir, files{"user.md": "mine\nan okapi\na draft\n"})
	authors := memorytest.Git(t, g.vault, "log", "--format=%an")

	forgetText(t, g.vault, "okapi")
	g.inStep()
	has(t, g.vault, files{"user.md": "mine\n", "saved.md": "saved\n", "own.md": "its own\n"})
	has(t, g.dir, files{"user.md": "mine\na draft\n", "own.md": "its own\n"})
	memorytest.NoTrace(t, g.vault, "okapi")
	memorytest.NoTrace(t, g.dir, "okapi")
	expect.Equal(t, memorytest.Git(t, g.vault, "log", "--format=%an", "HEAD^1^"), authors)
	expect.Equal(t, memorytest.Git(t, g.vault, "rev-list", "--count", "HEAD", "--", "saved.md"), "1")

	commit(t, g.dir, files{"anew.md": "an okapi has stripes\n"})
	g.inStep()
	has(t, g.vault, files{"anew.md": "an okapi has stripes\n"})
}

func TestAGuestForgetsEvenWhileIncomingCommitsWait(t *testing.T) {
	g := newGuest(t, newVault(t))
	commit(t, g.vault, files{"user.md": "an okapi\n"})
	g.inStep()
	memorytest.Write(t, g.dir, files{"plan.md": "one\n\ntwo\n\nthree, and"})
	commit(t, g.vault, files{"plan.md": "ONE\n\ntwo\n\nthree\n"})
	forgetText(t, g.vault, "okapi")
	expect.OK(t, g.Exchange(t.Context()))
	expect.Equal(t, g.Report().Held, true)
	memorytest.NoTrace(t, g.dir, "okapi")
	commit(t, g.dir, files{"plan.md": "one\n\ntwo\n\nthree, and four\n"})
	g.inStep()
	has(t, g.dir, files{"plan.md": "ONE\n\ntwo\n\nthree, and four\n"})
}

func TestASaveBringsNothingBack(t *testing.T) {
	for name, wreck := range map[string]func(guest){
		"whole":    func(guest) {},
		"detached": func(g guest) { memorytest.Git(g.t, g.dir, "switch", "--detach") },
		"no .git":  func(g guest) { expect.OK(g.t, os.RemoveAll(filepath.Join(g.dir, ".git"))) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, newVault(t))
			commit(t, g.vault, files{"user.md": "mine\nan okapi\n"})
			g.inStep()
			wreck(g)
			memorytest.Write(t, g.dir, files{"pending.md": "pending\nan okapi\n"})
			forgetText(t, g.vault, "okapi")
			expect.OK(t, g.Save(t.Context()))
			has(t, g.vault, files{"user.md": "mine\n", "pending.md": "pending\n"})
			memorytest.NoTrace(t, g.vault, "okapi")
		})
	}
}

func TestAGuestCannotMakeTheVaultForget(t *testing.T) {
	g := newGuest(t, newVault(t))
	rule := expect.Must(forget.Texts([]string{"three"}))
	commit(t, g.dir, files{rule.File(): string(expect.Must(rule.Record()))})
	before := memorytest.Git(t, g.vault, "rev-parse", "HEAD")
	g.inStep()
	expect.Equal(t, memorytest.Git(t, g.vault, "rev-parse", "HEAD"), before)
	expect.Equal(t, g.Report().Refused, []string{rule.File()})
}

func TestANoteGoesFromAGuestThatKeptItsOriginalCommit(t *testing.T) {
	for name, content := range map[string]string{"plain": "an okapi\n", "masked": "an okapi\n" + token + "\n"} {
		t.Run(name, func(t *testing.T) {
			g := newGuardedGuest(t)
			commit(t, g.dir, files{"zoo.md": content})
			snapshot := t.TempDir()
			expect.OK(t, os.CopyFS(snapshot, os.DirFS(g.dir)))
			g.inStep()
			v := expect.Must(memory.Open(t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: g.vault}))
			defer v.Close()
			expect.OK(t, v.Forget(t.Context(), expect.Must(v.FindNote(t.Context(), "zoo"))))
			expect.OK(t, os.RemoveAll(g.dir))
			expect.OK(t, os.CopyFS(g.dir, os.DirFS(snapshot)))
			g.inStep()
			memorytest.NoTrace(t, g.vault, "okapi")
			memorytest.NoTrace(t, g.dir, "okapi")
		})
	}
}
