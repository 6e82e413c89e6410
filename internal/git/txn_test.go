package git

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/safefs"
)

func commit(t *testing.T, r *Repo) (head ID) {
	t.Helper()
	memorytest.Check(t, r.Update(t.Context(), func(txn *Txn) error {
		_, err := txn.Commit(t.Context(), func(Objects, []Change) (string, error) { return "test", nil })
		head = txn.Head
		return err
	}))
	return head
}

func TestCommitRecordsWhatGitWould(t *testing.T) {
	r, random := newRepo(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "a.md", "a-b", "a0", "É x.md", "b.log", "keep.log", "tmp"}
	memorytest.Write(t, r.Dir, map[string]string{".gitignore": "# a comment\r\n*.log\n!keep.log\n/tmp/\na/**/a0\na-b/**\n!a-b/a.md\n!/a0/\n", "forced.log": "x"})
	memorytest.Git(t, r.Dir, "add", "--force", "forced.log")
	for round := range 40 {
		for range 4 {
			path := r.Dir
			for range random.IntN(3) + 1 {
				if info, err := os.Stat(path); err == nil && !info.IsDir() {
					memorytest.Check(t, os.Remove(path))
				}
				memorytest.Check(t, os.MkdirAll(path, 0o777))
				path = filepath.Join(path, names[random.IntN(len(names))])
			}
			memorytest.Check(t, os.RemoveAll(path))
			if random.IntN(4) > 0 {
				memorytest.Check(t, os.WriteFile(path, fmt.Append(nil, round%10), []os.FileMode{0o644, 0o755}[random.IntN(2)]))
			}
		}
		commit(t, r)
		if out := memorytest.Git(t, r.Dir, "status", "--porcelain") + memorytest.Git(t, r.Dir, "ls-files", "-ci", "--exclude-standard"); out != "forced.log" {
			t.Fatalf("round %d: git says %q", round, out)
		}
		switch round {
		case 10:
			memorytest.Git(t, r.Dir, "gc", "--prune=now")
		case 20:
			memorytest.Git(t, r.Dir, "update-index", "--index-version", "4")
		case 30:
			memorytest.Check(t, os.Remove(r.gitPath("index")))
		}
	}
	memorytest.Sound(t, r.Dir)
}

func TestCheckoutKeepsEditsMadeMeanwhile(t *testing.T) {
	r := newRepo(t)
	memorytest.Write(t, r.Dir, map[string]string{"changed.md": "old", "deleted.md": "old", "private.md": "old"})
	memorytest.Check(t, os.Chmod(filepath.Join(r.Dir, "private.md"), 0o600))
	batch := r.NewBatch()
	blob, err := batch.PutBlob([]byte("new"))
	memorytest.Check(t, err)
	file := Entry{filemode.Regular, blob}
	next, err := batch.CommitEdits(commit(t, r), map[string]Entry{"changed.md": file, "private.md": file, "deleted.md": {}}, "next")
	memorytest.Check(t, errors.Join(err, batch.Keep()))

	memorytest.Write(t, r.Dir, map[string]string{"changed.md": "typing", "deleted.md": "typing"})
	memorytest.Check(t, r.Update(t.Context(), func(txn *Txn) error {
		_, err := txn.Checkout(next)
		return err
	}))
	files := memorytest.Read(t, r.Dir)
	if files["changed.md"] != "new" || files[ConflictPath("changed.md", BlobID([]byte("typing")))] != "typing" || files["deleted.md"] != "typing" {
		t.Fatal(files)
	}
	if info, err := os.Stat(filepath.Join(r.Dir, "private.md")); err != nil || info.Mode() != 0o600 {
		t.Fatal(info, err)
	}
}

func TestCheckoutLeavesNothingToAPowerCut(t *testing.T) {
	isDirty := func(path string) bool {
		f := expect.Must(os.Open(path))
		defer f.Close()
		var pages unix.Cachestat_t
		return unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{}, &pages, 0) == nil && pages.Dirty > 0
	}
	for _, count := range []int{1, 200} {
		r := newRepo(t)
		if memorytest.Write(t, r.Dir, map[string]string{"probe": "x"}); !isDirty(r.Dir + "/probe") {
			t.Skip("this kernel or filesystem does not say what it has yet to write")
		}
		batch, edits := r.NewBatch(), map[string]Entry{}
		for i := range count {
			edits[fmt.Sprint("a/b/", i)] = Entry{filemode.Regular, expect.Must(batch.PutBlob([]byte("text")))}
		}
		next := expect.Must(batch.CommitEdits(ID{}, edits, "next"))
		expect.OK(t, batch.Keep())
		expect.OK(t, r.Update(t.Context(), func(txn *Txn) error {
			_, err := txn.Checkout(next)
			return err
		}))
		for path := range edits {
			if isDirty(filepath.Join(r.Dir, path)) {
				t.Fatalf("%s, one of %d, is not on the disk", path, count)
			}
		}
	}
}

func TestARepackThatFailsDoesNotFailTheChange(t *testing.T) {
	r := newRepo(t)
	for i := range maxPacks {
		memorytest.Write(t, r.Dir, map[string]string{"a": fmt.Sprint(i), fmt.Sprint(i): "x"})
		commit(t, r)
	}
	memorytest.Write(t, r.Dir, map[string]string{"a": "last"})
	ctx, interrupt := context.WithCancel(t.Context())
	expect.OK(t, r.Update(ctx, func(txn *Txn) error {
		defer interrupt()
		_, err := txn.Commit(ctx, func(Objects, []Change) (string, error) { return "last", nil })
		return err
	}))
	expect.Equal(t, len(r.store.list()), maxPacks+1)
}

func TestCommitsAreByTheUserAsGitKnowsThem(t *testing.T) {
	r, home := newRepo(t), t.TempDir()
	memorytest.Write(t, home, map[string]string{"global": "[user]\nname = Ada\nemail = ada@home.example\n[include]\npath = work\n", "work": "[user]\nemail = ada@work.example\n"})
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/global")
	t.Setenv("GIT_AUTHOR_NAME", "")
	t.Setenv("GIT_AUTHOR_EMAIL", "")
	memorytest.Write(t, r.Dir, map[string]string{"a": "x"})
	author := expect.Must(r.Commit(commit(t, r))).Author
	expect.Equal(t, author.Name+" "+author.Email, "Ada ada@work.example")
}

func TestGitsOwnLockIsLeftAlone(t *testing.T) {
	r := newRepo(t)
	memorytest.Write(t, r.Dir, map[string]string{".git/index.lock": ""})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := r.Update(ctx, func(*Txn) error { return nil }); !errors.Is(err, context.DeadlineExceeded) || !exists(r.gitPath("index.lock")) {
		t.Fatal(err)
	}
}

func TestAnUnaskedUpdateMakesNoGitCommandFail(t *testing.T) {
	r := newRepo(t)
	script := exec.Command("sh", "-ec", "for n in $(seq 20); do echo $n >a.md; git add a.md; git -c user.name=Ada -c user.email=ada@example.com commit -qm $n; sleep 0.01; done")
	script.Dir, script.Stderr = r.Dir, t.Output()
	done := make(chan error, 1)
	go func() { done <- script.Run() }()
	for len(done) == 0 {
		memorytest.Check(t, r.UpdateUnasked(t.Context(), func(*Txn) error {
			time.Sleep(20 * time.Millisecond)
			return nil
		}))
	}
	memorytest.Check(t, <-done)
	expect.Equal(t, memorytest.Git(t, r.Dir, "rev-list", "--count", "HEAD"), "20")
}

func TestConflictPathsCanBeReadBack(t *testing.T) {
	for _, p := range []string{"a.md", "x.y/a", "a v1.2.md", ".gitignore", ConflictPath("a.md", ID{2})} {
		if got, ok := ConflictOf(ConflictPath(p, ID{1})); !ok || got != p {
			t.Errorf("%q came back as %q", p, got)
		}
	}
	if p := ConflictPath(strings.Repeat("é", 126)+".md", ID{1}); !safefs.ValidPath(p) {
		t.Errorf("%q is too long", p)
	}
	if _, ok := ConflictOf("notes.conflict-handling.md"); ok {
		t.Error("an ordinary name passes for a conflict copy")
	}
}
