package memorysync

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestAnOversizedFileHoldsNothingBack(t *testing.T) {
	g := newGuest(t, newVault(t))
	for name, dir := range map[string]string{"guest": g.dir, "host": g.vault} {
		huge := filepath.Join(dir, name+".mov")
		memorytest.Check(t, os.WriteFile(huge, nil, 0o600))
		memorytest.Check(t, os.Truncate(huge, git.VaultLimits().Object+1))
		commit(t, dir, files{name + "-with.md": "a\n"})
		commit(t, dir, files{name + "-after.md": "b\n"})
	}
	memorytest.Check(t, g.Exchange(t.Context()))
	expect.Equal(t, g.Report(), Report{Refused: []string{"guest.mov"}})
	for name, dir := range map[string]string{"guest": g.dir, "host": g.vault} {
		memorytest.Check(t, os.Remove(filepath.Join(dir, name+".mov")))
		has(t, dir, files{"guest-with.md": "a\n", "guest-after.md": "b\n", "host-with.md": "a\n", "host-after.md": "b\n"})
	}
	g.inStep()
}

func TestAGuestWritesNoFileThatTheUserEncrypts(t *testing.T) {
	vault := newVault(t)
	commit(t, vault, files{".gitattributes": "health/** filter=git-crypt\n"})
	g := newGuest(t, vault)
	commit(t, g.dir, files{"health/ann.md": "OCELOT\n", "open.md": "a\n"})
	g.inStep()
	has(t, g.dir, files{"health/ann.md": "OCELOT\n"})
	memorytest.Write(t, g.dir, files{"pending.md": "b\n"})
	memorytest.Check(t, g.Save(t.Context()))
	has(t, vault, files{"health/ann.md": "", "open.md": "a\n", "pending.md": "b\n"})
	expect.Equal(t, g.Report().Refused, []string{"health/ann.md"})
}

func TestASideBranchDoesNotReachAGuest(t *testing.T) {
	g := newGuest(t, newVault(t))
	memorytest.Git(t, g.vault, "switch", "--create", "drafts")
	commit(t, g.vault, files{"draft.md": "not yet\n"})
	commit(t, g.dir, files{"learned.md": "a\n"})
	expect.Error(t, g.Exchange(t.Context()), "side branch drafts")
	memorytest.Git(t, g.vault, "switch", "main")
	g.inStep()
	has(t, g.vault, files{"draft.md": "", "learned.md": "a\n"})
}
