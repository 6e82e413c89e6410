package memorysync

import (
	"context"
	"io"
	"log"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/guest/memoryclone"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestMain(m *testing.M) { os.Exit(memorytest.Run(m)) }

type files = map[string]string

// guest is a clone that is served in this process.
type guest struct {
	*Syncer
	t          *testing.T
	dir, vault string
}

func newVault(t *testing.T) string {
	t.Parallel()
	dir := t.TempDir()
	memorytest.Write(t, dir, files{"plan.md": "one\n\ntwo\n\nthree\n", ".obsidian/app.json": "{}\n"})
	_, err := memory.Init(t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: dir}, "")
	memorytest.Check(t, err)
	return dir
}

func newGuest(t *testing.T, vault string) guest {
	g := guest{t: t, dir: t.TempDir(), vault: vault}
	services := memoryclone.Services(g.dir)
	wire.AttachMemory.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) { return wire.None{}, nil })
	open := func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			services.Answer(theirs)
			_ = theirs.Close()
		}()
		return ours, nil
	}
	g.Syncer = &Syncer{Place: memory.Place{Env: new(config.ProcessEnv()), Dir: vault}, Guest: open, Name: "test", Log: log.New(io.Discard, "", 0)}
	g.inStep()
	return g
}

func commit(t *testing.T, dir string, writes files) {
	t.Helper()
	memorytest.Write(t, dir, writes)
	memorytest.Git(t, dir, "add", "--all")
	memorytest.Git(t, dir, "commit", "--message", "Write "+strings.Join(slices.Sorted(maps.Keys(writes)), " "))
}

// inStep wants one exchange to bring both sides to the same commit.
func (g guest) inStep() {
	g.t.Helper()
	memorytest.Check(g.t, g.Exchange(g.t.Context()))
	if ours, theirs := memorytest.Git(g.t, g.vault, "rev-parse", "HEAD"), memorytest.Git(g.t, g.dir, "rev-parse", "HEAD"); ours != theirs {
		g.t.Fatalf("the vault is at %s and the guest at %s: %+v", ours, theirs, g.Report())
	}
	memorytest.Sound(g.t, g.vault)
}

// has wants the files in dir, where "" is a file that is not there.
func has(t *testing.T, dir string, want files) {
	t.Helper()
	got := memorytest.Read(t, dir)
	for name, content := range want {
		if got[name] != content {
			t.Errorf("%s is %q, want %q", name, got[name], content)
		}
	}
}

func TestGuestsLearnFromEachOther(t *testing.T) {
	vault := newVault(t)
	a, b := newGuest(t, vault), newGuest(t, vault)
	commit(t, a.dir, files{"plan.md": "ONE\n\ntwo\n\nthree\n"})
	commit(t, b.dir, files{"plan.md": "one\n\ntwo\n\nTHREE\n"})
	for _, g := range []guest{a, b, a} {
		g.inStep()
		memorytest.Sound(t, g.dir)
	}
	has(t, a.dir, files{"plan.md": "ONE\n\ntwo\n\nTHREE\n"})
}

func TestIncomingCommitsWaitForAnEditInProgress(t *testing.T) {
	g := newGuest(t, newVault(t))
	draft := files{"plan.md": "one\n\ntwo\n\nthree, and"}
	memorytest.Write(t, g.dir, draft)
	commit(t, g.vault, files{"plan.md": "ONE\n\ntwo\n\nthree\n"})
	memorytest.Check(t, g.Exchange(t.Context()))
	has(t, g.dir, draft)
	has(t, g.vault, files{"plan.md": "ONE\n\ntwo\n\nthree\n"})
	if !g.Report().Held {
		t.Error("the report does not say that incoming commits wait")
	}
	commit(t, g.dir, files{"plan.md": "one\n\ntwo\n\nthree, and four\n"})
	g.inStep()
	has(t, g.dir, files{"plan.md": "ONE\n\ntwo\n\nthree, and four\n"})
}

func TestWhatIsRefusedIsInNoCommit(t *testing.T) {
	g := newGuest(t, newVault(t))
	memorytest.Check(t, os.Symlink("/", filepath.Join(g.dir, "link")))
	commit(t, g.dir, files{"a/.hidden/x": "x\n", ".obsidian/app.json": "planted\n", "first.md": "1\n"})
	memorytest.Check(t, os.Remove(filepath.Join(g.dir, "link")))
	commit(t, g.dir, files{"first.md": "2\n"})
	// A save moves nothing in the guest, so the same commits are sent again.
	memorytest.Check(t, g.Save(t.Context()))
	commit(t, g.vault, files{".obsidian/theme.json": "the user's\n"})
	commit(t, g.dir, files{"first.md": "3\n"})
	g.inStep()

	want := "first.md first.md first.md .obsidian/theme.json .obsidian/app.json README.md plan.md"
	got := strings.Fields(memorytest.Git(t, g.vault, "log", "--format=", "--name-only"))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want))) {
		t.Errorf("the vault's commits change %v, want %v", got, want)
	}
	if got, want := g.Report().Refused, []string{".obsidian/app.json", "a/.hidden/x", "link"}; !slices.Equal(got, want) {
		t.Errorf("refused %v, want %v", got, want)
	}
	has(t, g.vault, files{"first.md": "3\n", ".obsidian/app.json": "{}\n"})
	has(t, g.dir, files{"a/.hidden/x": "x\n", ".obsidian/theme.json": "the user's\n"})
}

func TestAGuestCannotArmTheUsersOwnHEAD(t *testing.T) {
	g := newGuest(t, newVault(t))
	commit(t, g.vault, files{"x/HEAD": "ref: refs/heads/main\n"})
	g.inStep()
	notes := files{"x/objects/a": "a\n", "x/refs/a": "a\n", "x/hooks/use-state.md": "a note\n", "x/config.md": "another\n"}
	commit(t, g.dir, notes)
	commit(t, g.dir, files{"x/config": "[core]\npager = planted\n", "x/commondir": "../y\n", "x/hooks/pre-push": "planted\n"})
	g.inStep()
	expect.Equal(t, g.Report().Refused, []string{"x/commondir", "x/config", "x/hooks/pre-push"})
	expect.Equal(t, memorytest.Git(t, g.vault+"/x", "config", "--default", "unset", "core.pager"), "unset")
	has(t, g.vault, notes)
}

func TestAGuestCannotSteerTheUsersGit(t *testing.T) {
	g := newGuest(t, newVault(t))
	commit(t, g.dir, files{"x/HEAD": "ref: refs/heads/main\n", "x/config": "", "x/objects/a": "", "x/refs/a": "", ".gitignore": "mine*\n", "x/.gitattributes": "* -diff\n"})
	g.inStep()
	expect.Equal(t, g.Report().Refused, []string{".gitignore", "x/.gitattributes", "x/HEAD", "x/config"})
	expect.Equal(t, memorytest.Git(t, g.vault+"/x", "rev-parse", "--is-bare-repository"), "false")

	// What stays behind in the guest does not hold up the user's own version.
	commit(t, g.vault, files{".gitignore": "*.tmp\n", "mine.md": "a note\n"})
	g.inStep()
	has(t, g.dir, files{".gitignore": "*.tmp\n", "mine.md": "a note\n"})
}

func TestAnExchangeNeedNotWaitForOneThatHasStalled(t *testing.T) {
	g, stalled, ended := newGuest(t, newVault(t)), make(chan struct{}), make(chan error)
	g.Guest = func(ctx context.Context) (net.Conn, error) {
		close(stalled)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	first, giveUp := context.WithCancel(t.Context())
	go func() { ended <- g.Exchange(first) }()
	<-stalled
	second, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Is(t, g.Exchange(second), context.Canceled)
	giveUp()
	expect.Is(t, <-ended, context.Canceled)
}

func TestAMergeCannotBringBackOldSettings(t *testing.T) {
	g := newGuest(t, newVault(t))
	commit(t, g.vault, files{".obsidian/app.json": "safer\n"})
	g.inStep()
	memorytest.Git(t, g.dir, "reset", "--hard", memorytest.Git(t, g.dir, "commit-tree", "-p", "HEAD~", "-p", "HEAD", "-m", "Back", "HEAD~^{tree}"))
	g.inStep()
	has(t, g.vault, files{".obsidian/app.json": "safer\n"})
}

func TestADeletedCloneComesBack(t *testing.T) {
	g := newGuest(t, newVault(t))
	want := memorytest.Read(t, g.vault)
	for _, gone := range []string{filepath.Join(g.dir, ".git"), g.dir} {
		memorytest.Check(t, os.RemoveAll(gone))
		g.inStep()
		memorytest.Sound(t, g.dir)
		if got := memorytest.Read(t, g.dir); !maps.Equal(got, want) {
			t.Errorf("without %s, the guest has %v", gone, slices.Collect(maps.Keys(got)))
		}
	}
}

func TestSaveNeedsNoWorkingGit(t *testing.T) {
	for name, wreck := range map[string]func(*testing.T, string){
		"detached": func(t *testing.T, dir string) { memorytest.Git(t, dir, "switch", "--detach") },
		"huge message": func(t *testing.T, dir string) {
			memorytest.Write(t, dir, files{".git/message": strings.Repeat("x", 1<<20)})
			memorytest.Git(t, dir, "commit", "--quiet", "--allow-empty", "--file", ".git/message")
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, newVault(t))
			wreck(t, g.dir)
			commit(t, g.dir, files{"committed.md": "a\n"})
			memorytest.Write(t, g.dir, files{"pending.md": "b\n"})
			if err := g.Exchange(t.Context()); err == nil || g.Report().Problem == "" {
				t.Errorf("the exchange gave %v, and reports %+v", err, g.Report())
			}
			memorytest.Check(t, g.Save(t.Context()))
			has(t, g.vault, files{"committed.md": "a\n", "pending.md": "b\n"})
			memorytest.Sound(t, g.vault)
		})
	}
}
