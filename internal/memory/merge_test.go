package memory_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// pair returns two replicas that start from the same files.
func pair(t *testing.T, files map[string]string) (a, b replica) {
	t.Parallel()
	r := memorytest.Directory(t)
	a = start(t, r, files)
	a.push()
	return a, clone(t, r)
}

func copyOf(path, content string) string { return git.ConflictPath(path, git.BlobID([]byte(content))) }

func TestEditFollowsAMove(t *testing.T) {
	const task = "---\nid: task\nstatus: %s\ntype: workstream\n---\nThe plan, at some length.\n%s"
	a, b := pair(t, map[string]string{"workstreams/active/task.md": fmt.Sprintf(task, "active", "")})
	_, err := a.Move(t.Context(), "task", "workstreams/completed")
	memorytest.Check(t, err)
	a.push()
	b.write("workstreams/active/task.md", fmt.Sprintf(task, "active", "More.\n")).push()
	b.holds("workstreams/completed/task.md", fmt.Sprintf(task, "completed", "More.\n"))
	if files := b.files(); len(files) != 2 {
		t.Fatal(slices.Collect(maps.Keys(files)))
	}
}

func TestWhatCannotBeJoinedIsKeptTwice(t *testing.T) {
	a, b := pair(t, map[string]string{"deleted.md": "old\n", "picture.png": "\x00old"})
	memorytest.Check(t, os.Remove(filepath.Join(a.Dir, "deleted.md")))
	a.write("picture.png", "\x00a").write("x", "a file").write("y/in.md", "a folder").push()
	got := b.write("deleted.md", "edited\n").write("picture.png", "\x00b").write("x/in.md", "a folder").write("y", "a file").push()
	b.holds(copyOf("deleted.md", "edited\n"), "edited\n", "picture.png", "\x00a", copyOf("picture.png", "\x00b"), "\x00b",
		"x/in.md", "a folder", copyOf("x", "a file"), "a file", "y/in.md", "a folder", copyOf("y", "a file"), "a file")
	if len(got.Conflicts) != 4 {
		t.Fatal(got.Conflicts)
	}
	memorytest.Sound(t, b.Dir)
}

func TestStockReadmeGivesWay(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	start(t, r, map[string]string{"README.md": "our own rules"}).push()
	late := start(t, r, nil)
	if got := late.pull(); len(got.Conflicts) > 0 {
		t.Fatal(got.Conflicts)
	}
	late.holds("README.md", "our own rules")
}

func TestRollupBesideAnAppendKeepsEachEventOnce(t *testing.T) {
	a, b := pair(t, nil)
	then := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	note := func(r replica, event string) {
		_, err := r.Note(t.Context(), event, then)
		memorytest.Check(t, err)
	}
	rollup := func() {
		_, err := a.Rollup(t.Context(), memory.RollupOptions{Now: then.AddDate(0, 0, 10)})
		memorytest.Check(t, err)
		a.push()
	}
	note(a, "one")
	a.push()
	b.pull()
	rollup()
	note(b, "two")
	b.push()
	a.pull()
	rollup()
	a.holds("timeline/daily/2026-03-04.md", "---\nid: 2026-03-04\ntype: timeline\naliases: []\n---\n- 2026-03-04T05:06:07Z one\n- 2026-03-04T05:06:07Z two\n")
}

// Each replica has two remotes, which gives criss-cross merges too.
func TestReplicasConvergeAndLoseNoLine(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		remotes := []memorytest.Remote{memorytest.Directory(t), memorytest.Directory(t)}
		var replicas []replica
		for range 3 {
			replicas = append(replicas, start(t, remotes[0], map[string]string{"a.md": "1\n2\n3\n4\n5\n6\n"}))
		}
		alive := map[string]bool{} // lines that nobody has removed on purpose
		for step := range 60 {
			r := replicas[random.IntN(len(replicas))]
			path := []string{"a.md", "b.md", "deep/c.md", "timeline/raw/log.md"}[random.IntN(4)]
			lines, line := slices.Collect(strings.Lines(r.files()[path])), fmt.Sprintf("step %d\n", step)
			options := memory.SyncOptions{URL: remotes[random.IntN(2)].URL}
			var err error
			switch at := random.IntN(len(lines) + 1); random.IntN(8) {
			case 0:
				_, err = r.Pull(t.Context(), options)
			case 1, 2:
				_, err = r.Push(t.Context(), options)
			case 3:
				if len(lines) > 0 {
					err = os.Rename(filepath.Join(r.Dir, path), filepath.Join(r.Dir, fmt.Sprintf("moved-%d.md", step)))
				}
			case 4:
				if at < len(lines) {
					delete(alive, lines[at])
					r.write(path, strings.Join(slices.Delete(lines, at, at+1), ""))
				}
			default:
				alive[line] = true
				r.write(path, strings.Join(slices.Insert(lines, at, line), ""))
			}
			memorytest.Check(t, err)
		}
		for _, r := range slices.Concat(replicas, replicas) {
			r.push()
		}
		want := replicas[0].files()
		all := "\n" + strings.Join(slices.Collect(maps.Values(want)), "\n")
		for line := range alive {
			if !strings.Contains(all, "\n"+line) {
				t.Errorf("seed %d: %q is lost", seed, line)
			}
		}
		for _, r := range replicas {
			if memorytest.Sound(t, r.Dir); !maps.Equal(r.files(), want) {
				t.Errorf("seed %d: the replicas differ", seed)
			}
		}
	}
}

func TestPullWritesThroughNoLinkAndOverNoIgnoredFile(t *testing.T) {
	a, b := pair(t, nil)
	outside := t.TempDir()
	memorytest.Check(t, os.Symlink(outside, filepath.Join(b.Dir, "out")))
	memorytest.Check(t, os.Symlink(".git", filepath.Join(b.Dir, "in")))
	b.write(".gitignore", "private.md\n").write("private.md", "mine")

	memorytest.Check(t, os.Symlink(outside, filepath.Join(a.Dir, "link")))
	memorytest.Git(t, a.Dir, "add", "link")
	memorytest.Git(t, a.Dir, "commit", "-m", "a link")
	a.write("out/x", "x").write("in/hooks/pre-commit", "x").write("private.md", "theirs").push()

	b.pull()
	b.holds("out/x", "x", "in/hooks/pre-commit", "x", "private.md", "theirs", copyOf("private.md", "mine"), "mine")
	for _, path := range []string{filepath.Join(outside, "x"), filepath.Join(b.Dir, ".git/hooks"), filepath.Join(b.Dir, "link")} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("the pull made %s", path)
		}
	}
	b.push()
	if a.pull(); memorytest.Git(t, a.Dir, "ls-files", "link") != "link" {
		t.Error("the link left the history")
	}
}

func TestADeletedEventNeverReturns(t *testing.T) {
	const raw = "timeline/raw/2026-03-04T05-events.md"
	then := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	deletions := map[string]func(replica){
		"its lines": func(r replica) {
			r.write(raw, strings.Replace(r.files()[raw], "- 2026-03-04T05:06:07Z OCELOT of [[ann]]\n  OCELOT again\n", "", 1))
		},
		"its note": func(r replica) { r.remove(raw) },
	}
	others := map[string]func(replica){
		"an append": func(replica) {},
		"a rollup": func(r replica) {
			r.noteAs("", "an hour later", then.Add(time.Hour))
			expect.Must(r.Rollup(r.t.Context(), memory.RollupOptions{Now: then.AddDate(0, 0, 10)}))
		},
		"a mended link": func(r replica) { expect.Must(r.Move(r.t.Context(), "ann", "anne")) },
		"CRLF":          func(r replica) { r.write(raw, strings.Replace(r.files()[raw], "\n", "\r\n", 8)) },
	}
	for deleted, deletion := range deletions {
		for other, change := range others {
			for deleterWins := range 2 {
				t.Run(fmt.Sprint(deleted, " beside ", other, " ", deleterWins), func(t *testing.T) {
					a, b := pair(t, map[string]string{"ann.md": "Ann\n"})
					a.noteAs("", "the first", then)
					a.noteAs("", "OCELOT of [[ann]]\nOCELOT again", then)
					a.push()
					b.pull()
					deletion(a)
					b.noteAs("", "unrelated", then)
					change(b)
					for _, r := range []replica{a, b, a, b}[deleterWins:] {
						expect.Equal(t, len(r.push().Conflicts), 0)
					}
					all := a.everything()
					expect.Equal(t, strings.Count(all, "OCELOT"), 0)
					expect.Equal(t, strings.Count(all, "unrelated"), 1)
					expect.Equal(t, strings.Contains(all, "the first"), deleted == "its lines")
				})
			}
		}
	}
}

func TestDeletingASecondCopyKeepsAnEvent(t *testing.T) {
	const event = "- 2026-03-04T05:06:07Z once\n"
	a, b := pair(t, map[string]string{"timeline/raw/2026-03-04T05-events.md": event, "timeline/daily/2026-03-04.md": event})
	a.remove("timeline/raw/2026-03-04T05-events.md").push()
	b.remove("timeline/daily/2026-03-04.md").write("timeline/weekly/2026-W10.md", event).push()
	b.holds("timeline/weekly/2026-W10.md", event)
}

func TestACopyOfTheFilesBringsNoDeletedEventBack(t *testing.T) {
	const raw, kept = "timeline/raw/2026-03-04T05-events.md", "- 2026-03-04T05:06:07Z kept\n"
	t.Parallel()
	remote, files := memorytest.Directory(t), map[string]string{raw: kept + "- 2026-03-04T05:06:08Z deleted\n"}
	start(t, remote, files).write(raw, kept).push()
	files["other.md"] = "so that the first commits differ\n"
	late := start(t, remote, files)
	expect.Equal(t, late.push().Unrelated, true)
	late.holds(raw, kept)
}
