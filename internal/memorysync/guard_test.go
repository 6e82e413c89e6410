package memorysync

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/spec"
)

const token = "tok-0123456789abcdef"

func newGuardedGuest(t *testing.T) guest {
	g := newGuest(t, newVault(t))
	g.Secrets = func() map[string]string { return map[string]string{"TOKEN": token, "SHORT": "two"} }
	return g
}

// spotless looks at every object in the vault, whether a commit leads to it or not.
func (g guest) spotless() {
	g.t.Helper()
	if strings.Contains(memorytest.Git(g.t, g.vault, "cat-file", "--batch-all-objects", "--batch"), token[:12]) {
		g.t.Error("the vault's .git holds the secret")
	}
}

func TestASecretIsInNoCommit(t *testing.T) {
	g := newGuardedGuest(t)
	// Long enough for one version to travel as a delta of the other.
	filler := strings.Repeat("and so on\n", 200)
	commit(t, g.dir, files{"gone.md": filler + token + "\n"})
	commit(t, g.dir, files{"gone.md": filler})
	commit(t, g.dir, files{"keys.md": "two\nuse " + token + " twice: " + token + "\n", "by/" + token + ".md": "named\n"})
	memorytest.Git(t, g.dir, "commit", "--allow-empty", "--message", "Empty", "--author", token+" <a@example.com>")
	memorytest.Git(t, g.dir, "gc", "--quiet")
	g.inStep()

	g.spotless()
	want := files{"gone.md": filler, "keys.md": "two\nuse [secret TOKEN] twice: [secret TOKEN]\n", "by/[secret TOKEN].md": "named\n", "by/" + token + ".md": ""}
	has(t, g.vault, want)
	has(t, g.dir, want)
	memorytest.Sound(t, g.dir)
	masked := strings.Join(g.Report().Masked, "\n")
	for _, place := range []string{"gone.md:201", "keys.md:2", "the name of by/[secret TOKEN].md", "the message or author of"} {
		expect.Contains(t, masked, "TOKEN in "+place)
	}

	commit(t, g.dir, files{"later.md": "life goes on\n"})
	g.inStep()
	has(t, g.vault, files{"later.md": "life goes on\n"})
}

func TestANoteLeavesNoPartOfASecretInItsSubject(t *testing.T) {
	g := newGuardedGuest(t)
	v := expect.Must(memory.Open(t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: g.dir}))
	defer v.Close()
	expect.Must(v.Note(t.Context(), strings.Repeat("word ", 10)+token, time.Now()))
	g.inStep()
	g.spotless()
}

func TestMaskingWaitsForAnEditInProgress(t *testing.T) {
	g := newGuardedGuest(t)
	commit(t, g.dir, files{"keys.md": token + "\n"})
	draft := files{"keys.md": token + "\nand"}
	memorytest.Write(t, g.dir, draft)
	memorytest.Check(t, g.Exchange(t.Context()))
	has(t, g.dir, draft)
	has(t, g.vault, files{"keys.md": "[secret TOKEN]\n"})
	commit(t, g.dir, files{"keys.md": token + "\nand more\n"})
	g.inStep()
	has(t, g.dir, files{"keys.md": "[secret TOKEN]\nand more\n"})
	memorytest.Sound(t, g.dir)
}

func TestSaveKeepsNotesThatHoldASecret(t *testing.T) {
	for name, wreck := range map[string][]string{"edits": {"status"}, "files": {"switch", "--detach"}} {
		t.Run(name, func(t *testing.T) {
			g := newGuardedGuest(t)
			memorytest.Git(t, g.dir, wreck...)
			memorytest.Write(t, g.dir, files{"keys.md": "use " + token + "\n"})
			memorytest.Check(t, os.Symlink("/", filepath.Join(g.dir, token)))
			memorytest.Check(t, g.Save(t.Context()))
			g.spotless()
			has(t, g.vault, files{"keys.md": "use [secret TOKEN]\n"})
			expect.Equal(t, g.Report(), Report{Masked: []string{"TOKEN in keys.md:1"}, Refused: []string{"[secret TOKEN]"}})
		})
	}
}

func TestTheNextStartNeedNotKnowTheSecret(t *testing.T) {
	g := newGuardedGuest(t)
	memorytest.Write(t, g.dir, files{"keys.md": token + "\n"})
	memorytest.Check(t, g.Save(t.Context()))
	saved := memorytest.Git(t, g.vault, "rev-parse", "HEAD")
	g.Secrets = nil
	g.inStep()
	expect.Equal(t, memorytest.Git(t, g.vault, "rev-parse", "HEAD"), saved)
	has(t, g.dir, files{"keys.md": "[secret TOKEN]\n"})
}

func TestTheUsersOwnSecretDoesNotStopASave(t *testing.T) {
	g := newGuardedGuest(t)
	memorytest.Write(t, g.vault, files{"mine.md": token + "\n", "plan.md": "my draft\n"})
	memorytest.Write(t, g.dir, files{"plan.md": "the agent's\n"})
	memorytest.Check(t, g.Save(t.Context()))
	g.spotless()
	has(t, g.vault, files{"mine.md": token + "\n", "plan.md": "the agent's\n"})
	copies := expect.Must(filepath.Glob(filepath.Join(g.vault, "plan.conflict-*")))
	expect.Equal(t, len(copies), 1)
	has(t, g.vault, files{filepath.Base(copies[0]): "my draft\n"})
}

func TestAGuardThatFailsIsReported(t *testing.T) {
	g := newGuardedGuest(t)
	asked := 0
	g.Place.Guard = &memory.Guard{Secrets: func(context.Context) ([]spec.Secret, error) {
		asked++
		return []spec.Secret{{Name: "ENV", Value: "from-the-environment"}}, errors.New("the keyring is locked")
	}}
	g.inStep()
	expect.Equal(t, asked, 0)
	commit(t, g.dir, files{"keys.md": token + " from-the-environment\n"})
	g.inStep()
	g.inStep()
	expect.Equal(t, asked, 1)
	has(t, g.vault, files{"keys.md": "[secret TOKEN] [secret ENV]\n"})
	expect.Contains(t, g.Report().Unchecked, "the keyring is locked")
}
