package memory_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/objstore"
)

func (r replica) forgetText(texts ...string) memory.Forgetting {
	r.t.Helper()
	found, err := r.FindTexts(r.t.Context(), texts)
	expect.OK(r.t, err)
	expect.OK(r.t, r.Forget(r.t.Context(), found))
	return found
}

func (r replica) forgetNote(name string) memory.Forgetting {
	r.t.Helper()
	found, err := r.FindNote(r.t.Context(), name)
	expect.OK(r.t, err)
	expect.OK(r.t, r.Forget(r.t.Context(), found))
	return found
}

func (r replica) save(message string) replica {
	r.t.Helper()
	_, err := r.Commit(r.t.Context(), message)
	expect.OK(r.t, err)
	return r
}

func (r replica) rename(from, to string) replica {
	r.t.Helper()
	expect.OK(r.t, os.Rename(filepath.Join(r.Dir, from), filepath.Join(r.Dir, to)))
	return r.save("")
}

func (r replica) lacks(words ...string) {
	r.t.Helper()
	memorytest.NoTrace(r.t, r.Dir, words...)
}

func (r replica) runGit(args ...string) string {
	r.t.Helper()
	return memorytest.Git(r.t, r.Dir, args...)
}

// onlyCurrentBundles checks that a remote holds no bundle that a clone would not read.
func onlyCurrentBundles(t *testing.T, r memorytest.Remote) {
	t.Helper()
	all := objects(t, r)
	for key := range all {
		if strings.HasPrefix(key, "bundles/") && !bytes.Contains(all["manifest.json"], []byte(`"`+key+`"`)) {
			t.Errorf("%s is left", key)
		}
	}
}

func TestAStaleCloneKeepsOnlyItsOwnNotes(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		for _, kind := range []string{"plain", "sealed", "git-remote-s3"} {
			r := memorytest.Remote{URL: r.URL + "-" + kind, Endpoint: r.Endpoint}
			a := start(t, r, map[string]string{"plan.md": "one\n", "gone.md": "Zanzibar, once\nand more\n"})
			options := map[string]memory.SyncOptions{"sealed": {Protection: memory.Protection{Encrypt: true}}, "git-remote-s3": {Format: remote.GitRemoteS3}}
			expect.Must(a.Push(t.Context(), options[kind]))
			expect.OK(t, os.Remove(a.Dir+"/gone.md"))
			a.write("plan.md", "one\nfly to zanzibar\ntwo\n").save("Fly to Zanzi…").push()
			late, idle := clone(t, r), clone(t, r)
			late.write("plan.md", "one\nfly to zanzibar\ntwo\nthree\n").write("own.md", "mine\nZANZIBAR again\n").save("Learn")
			late.write("pending.md", "not committed\n")
			authors := a.runGit("log", "--format=%an %ad %cn %cd", "--date=raw")

			found := a.forgetText("Zanzibar")
			expect.Equal(t, found.Lines, []forget.Line{{Path: "plan.md", Line: 2, Text: "fly to zanzibar"}, {Path: "gone.md", Text: "Zanzibar, once"}})
			expect.Equal(t, a.runGit("log", "--format=%an %ad %cn %cd", "--date=raw", "HEAD~"), authors)
			if got := a.push(); got.Replaced || got.Unrelated {
				t.Errorf("%+v", got)
			}
			clone(t, r).lacks("zanzi")
			if got := late.push(); got.Replaced || got.Unrelated || len(got.Conflicts) > 0 || len(got.Erased) != 2 {
				t.Errorf("%+v", got)
			}
			a.pull()
			idle.pull()
			for _, v := range []replica{a, late, idle, clone(t, r)} {
				v.holds("plan.md", "one\ntwo\nthree\n", "own.md", "mine\n", "pending.md", "not committed\n")
				v.lacks("zanzi")
				memorytest.Sound(t, v.Dir)
				expect.Equal(t, v.runGit("rev-parse", "HEAD"), late.runGit("rev-parse", "HEAD"))
			}
			onlyCurrentBundles(t, r)
			expect.Contains(t, string(objects(t, r)["manifest.json"]), `"version": 2`)
			expect.Contains(t, string(expect.Must(os.ReadFile(idle.Dir+"/.git/sandbox/vault.json"))), `"version": 2`)

			// Forgetting is no ban.
			idle.write("anew.md", "Zanzibar is an island\n").push()
			a.pull()
			a.holds("anew.md", "Zanzibar is an island\n")
		}
	})
}

func TestANoteGoesUnderEveryNameAndSparesItsNamesakes(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{"ann.md": "the first tenant\n", "draft.md": "lives in Timbuktu\nlikes tea\nplays chess\n"})
	a.rename("ann.md", "tenant.md").rename("draft.md", "ann.md")
	a.write("draft.md", "another draft\n").write("friends.md", "[[ann]] and I\n").push()
	mover, rival := clone(t, r), clone(t, r)
	rival.write("ann.md", "lives in Timbuktu, north\nlikes tea\nplays chess\n")
	a.write("ann.md", "lives in Timbuktu, south\nlikes tea\nplays chess\n").push()
	expect.Equal(t, len(rival.push().Conflicts), 1)
	a.pull()
	mover.rename("ann.md", "anne.md").write("anne.md", "lives in Timbuktu\nlikes tea\nplays chess\nand go\n").write("own.md", "mine\n").save("")

	found := a.forgetNote("ann")
	expect.Equal(t, len(found.Links), 1)
	a.push()
	mover.push()
	a.pull()
	for _, v := range []replica{a, mover, clone(t, r)} {
		v.lacks("timbuktu", "chess", "anne", "ann.conflict-")
		v.holds("tenant.md", "the first tenant\n", "draft.md", "another draft\n", "own.md", "mine\n", "friends.md", "[[ann]] and I\n")
		root := v.runGit("rev-list", "--max-parents=0", "HEAD")
		expect.Equal(t, v.runGit("ls-tree", "--name-only", root), "ann.md")
	}
	expect.Equal(t, expect.Must(a.FindNote(t.Context(), "Ann")).IsEmpty(), true)
	_, err := a.FindNote(t.Context(), "nobody")
	fails(t, err, "no note")
}

func TestADeletedNoteCanBeForgotten(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), map[string]string{"x/quokka.md": "a first life\n", "other.md": "stays\n"})
	for _, content := range []string{"a second life\n", ""} {
		expect.OK(t, os.RemoveAll(a.Dir+"/x"))
		if a.save(""); content != "" {
			a.write("x/quokka.md", content).save("")
		}
	}
	expect.Equal(t, a.forgetNote("quokka").Files, []memory.ForgottenFile{{Path: "x/quokka.md"}})
	a.lacks("quokka", "first life", "second life")
	a.holds("other.md", "stays\n")
}

func TestEventsGoWholeAndFromRollupsToo(t *testing.T) {
	t.Parallel()
	const ten, eleven = "- 2020-01-01T10:00:00Z met the ocelot\n  at the old mill\n", "- 2020-01-01T11:00:00Z had lunch\n"
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{"timeline/raw/2020-01-01T10-events.md": ten, "timeline/raw/2020-01-01T11-events.md": eleven})
	a.push()
	roller := clone(t, r)
	expect.OK(t, os.RemoveAll(roller.Dir+"/timeline/raw"))
	roller.write("timeline/monthly/2020-01.md", ten+eleven).save("Roll up")
	a.forgetNote("2020-01-01T10-events")
	a.push()
	roller.push()
	roller.holds("timeline/monthly/2020-01.md", eleven)
	roller.lacks("ocelot", "old mill")

	roller.write("timeline/monthly/2020-01.md", eleven+ten).save("")
	roller.forgetText("MILL")
	roller.holds("timeline/monthly/2020-01.md", eleven)
}

func TestACloneKeepsTheEventsThatItAddedToAForgottenHour(t *testing.T) {
	t.Parallel()
	const hour, header = "timeline/raw/2020-01-01T10-events.md", "---\nid: 2020-01-01T10-events\ntype: timeline\naliases: []\n---\n"
	const first, second = "- 2020-01-01T10:20:00Z had tea\n  with milk\n", "- 2020-01-01T10:30:00Z had lunch\n"
	r := memorytest.Directory(t)
	a := start(t, r, nil)
	a.push()
	stranger := clone(t, r).write(hour, header+second).save("")
	a.write(hour, header+"- 2020-01-01T10:00:00Z met the ocelot\n").push()
	adder := clone(t, r).write(hour, header+"- 2020-01-01T10:00:00Z met the ocelot, reworded\n"+first)
	a.forgetNote("2020-01-01T10-events")
	a.push()
	adder.push()
	adder.holds(hour, header+first)
	stranger.push()
	a.pull()
	adder.pull()
	for _, v := range []replica{a, adder, stranger, clone(t, r)} {
		v.holds(hour, header+first+second)
		v.lacks("ocelot")
		expect.Equal(t, v.runGit("rev-parse", "HEAD"), a.runGit("rev-parse", "HEAD"))
	}
}

func TestATimelineNoteGoesFromARollupAndTakesNoOtherLines(t *testing.T) {
	t.Parallel()
	const template, lunch = "## What I am grateful for today\n", "- 2020-01-01T11:00:00Z had lunch\n"
	a := start(t, memorytest.Directory(t), map[string]string{
		"timeline/raw/2020-01-01T10-events.md": "- 2020-01-01T10:00:00Z showed [[bob]] the ocelot\n",
		"timeline/daily/2020-01-02.md":         "PIN zq71\n\n" + template + "a gecko\n",
		"timeline/daily/2020-01-03.md":         template + "rain\n",
	})
	expect.OK(t, os.RemoveAll(a.Dir+"/timeline"))
	const third = "## 2020-01-03\n\n" + template + "rain\n\n"
	a.write("timeline/monthly/2020-01.md", "- 2020-01-01T10:00:00Z showed [[robert]] the ocelot\n"+lunch+
		"\n## 2020-01-02\n\nPIN zq71\n\n"+template+"a gecko\n\n\n"+third).save("Roll up")
	a.forgetNote("2020-01-01T10-events")
	a.forgetNote("2020-01-02")
	a.holds("timeline/monthly/2020-01.md", lunch+"\n"+third)
	a.lacks("ocelot", "zq71", "gecko")
}

func TestATextGoesInEveryFormAndOtherBytesStay(t *testing.T) {
	t.Parallel()
	wide := func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }
	a := start(t, memorytest.Directory(t), map[string]string{
		"wide.md":                 wide("keep\r\nthe CODEWORD\r\n"),
		"latin.md":                "caf\xe9\r\nJos\xe9 Ruiz\nna\xefve",
		"decomposed.md":           "JOSE\u0301 RUIZ\nstays\n",
		"spaced.md":               "José\u00a0Ruiz\nstays\nJosé \tRuiz\n",
		"knowledge/facts/a.md":    "stays\n",
		"about-codeword/notes.md": "all of it\n",
		"picture.png":             "\x89PNG\x00 bob \x00",
		"scan.pdf":                "%PDF\x00 codeword \x00",
		".gitignore":              "private*\n",
	})
	a.write("private.md", "ignored\ncodeword\n").write("pending.md", "draft\ncodeword\n").write(memory.GraphFile, "codeword")
	a.write("private.MD", "codeword\n").write("private.markdown", "codeword\n")
	a.forgetText("codeword", "José Ruiz", "Bob", "facts")
	a.holds("spaced.md", "stays\n")
	a.holds("wide.md", wide("keep\r\n"), "latin.md", "caf\xe9\r\nna\xefve", "decomposed.md", "stays\n", "knowledge/facts/a.md", "stays\n",
		"picture.png", "\x89PNG\x00 bob \x00", "private.md", "ignored\n", "pending.md", "draft\n")
	a.lacks("codeword", "ruiz", "all of it")
	expect.Equal(t, a.runGit("status", "--porcelain"), "?? pending.md")
	for _, text := range []string{"", " ", "two\nlines"} {
		_, err := a.FindTexts(t.Context(), []string{text})
		fails(t, err, "one line, and not blank")
	}
}

func TestWhatGitKeepsBesideTheBranchIsRewrittenNotLost(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), map[string]string{"a.md": "one\nwombat\n"})
	a.runGit("tag", "--annotate", "--message", "With the wombat", "v1")
	a.runGit("branch", "side")
	for _, line := range []string{"first stash", "second stash"} {
		a.write("a.md", "one\nwombat\n"+line+"\n").runGit("stash", "--message", line)
	}
	a.write("reset.md", "wombat, reset away\n").runGit("add", ".")
	a.runGit("commit", "--message", "A wombat")
	a.runGit("reset", "--hard", "HEAD~")
	a.runGit("gc", "--quiet")
	a.write("staged.md", "staged\nwombat\n").runGit("add", ".")
	a.write(".git/sandbox/cache/index", "wombat")

	a.runGit("worktree", "add", "--quiet", filepath.Join(t.TempDir(), "linked"), "side")
	_, err := a.FindTexts(t.Context(), []string{"wombat"})
	fails(t, err, "linked work tree")
	a.runGit("worktree", "remove", "linked")

	a.forgetText("wombat")
	a.lacks("wombat")
	for object, want := range map[string]string{"v1:a.md": "one", "side:a.md": "one", "stash@{0}:a.md": "one\nsecond stash", "stash@{1}:a.md": "one\nfirst stash"} {
		expect.Equal(t, a.runGit("show", object), want)
	}
	a.holds("staged.md", "staged\n")
	a.runGit("gc", "--quiet")
}

func TestAnOldHistoryThatGitMergesBackIsErasedAgain(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, nil)
	a.write("a.md", "a narwhal\n").push()
	old := clone(t, r).write("own.md", "mine\n").save("")
	a.forgetNote("a")
	a.push()
	a.runGit("pull", "--quiet", "--no-rebase", "--no-edit", old.Dir, "main")
	a.holds("a.md", "a narwhal\n")
	a.push()
	for _, v := range []replica{a, clone(t, r)} {
		v.lacks("narwhal")
		v.holds("own.md", "mine\n")
	}
}

func TestADeletedRecordIsPutBack(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{"a.md": "one\nan axolotl\n"})
	a.push()
	late := clone(t, r)
	a.forgetText("axolotl")
	expect.OK(t, os.RemoveAll(filepath.Join(a.Dir, forget.Dir)))
	a.push()
	late.write("b.md", "two\n").push()
	clone(t, r).lacks("axolotl")
}

func TestARevertLeavesARecordInPlace(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), map[string]string{"a.md": "one\nan axolotl\n"})
	a.forgetText("axolotl")
	result := expect.Must(a.Revert(t.Context(), memory.RevertOptions{Commits: []string{"HEAD"}}))
	expect.Equal(t, len(result.Changes), 0)
	a.write("anew.md", "an axolotl is an amphibian\n").push()
	a.holds("anew.md", "an axolotl is an amphibian\n")
}

func TestEveryBundleFromBeforeGoesEvenIfTheHistoryWasClean(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, nil)
	a.push()
	key := list(t, r, "bundles/")[0].Key
	for _, litter := range []string{strings.Replace(key, "0000000001", "0000000002", 1) + ".upload-X", "bundles/lost-0000000007-series.bundle"} {
		expect.OK(t, storeOf(t, r).Put(t.Context(), litter, strings.NewReader("a pangolin"), objstore.Any))
	}
	a.write("a.md", "a pangolin\n").save("").forgetText("pangolin")
	a.push()
	onlyCurrentBundles(t, r)
}

func TestARevertStillNamesWhatItUndid(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), nil).write("a.md", "a lemur\n").save("Add a lemur")
	a.runGit("revert", "--no-edit", "HEAD")
	a.forgetText("lemur")
	a.lacks("lemur")
	expect.Equal(t, a.runGit("log", "-1", "--format=%b", "HEAD~"), "This reverts commit "+a.runGit("rev-parse", "HEAD~2")+".\n")
}

func TestForgettingAmongPushesThatRace(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		start(t, r, map[string]string{"a.md": "stays\nan ibex\na dingo\n"}).push()
		var group errgroup.Group
		var clones []replica
		for i, text := range []string{"", "ibex", "", "dingo"} {
			v := clone(t, r)
			if clones = append(clones, v); text != "" {
				v.forgetText(text)
			}
			group.Go(func() (err error) {
				for round := 0; round < 3 && err == nil; round++ {
					if err = os.WriteFile(fmt.Sprintf("%s/%d-%d.md", v.Dir, i, round), []byte("new\n"), 0o666); err == nil {
						_, err = v.Push(t.Context(), memory.SyncOptions{})
					}
				}
				return err
			})
		}
		expect.OK(t, group.Wait())
		onlyCurrentBundles(t, r)
		for _, v := range append(clones, clone(t, r)) {
			v.pull()
			v.lacks("ibex", "dingo")
			v.holds("a.md", "stays\n")
			expect.Equal(t, len(expect.Must(filepath.Glob(v.Dir+"/?-?.md"))), 12)
		}
	})
}

func TestABatchFromBeforeAPurgeIsNotKept(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), map[string]string{"a.md": "a tapir\n"})
	batch := open(t, a.Place).Repo.NewBatch()
	defer batch.Discard()
	expect.Must(batch.CommitEdits(expect.Must(a.Repo.Head()), nil, "On top of the old history"))
	a.forgetText("tapir")
	expect.Is(t, batch.Keep(), git.ErrPurged)
}

// TestClonesThatForgetAtRandomAgree has three clones write, forget and push in any
// order. They must end alike, with each line that nobody forgot and no other.
func TestClonesThatForgetAtRandomAgree(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, r := rand.New(rand.NewPCG(seed, 0)), memorytest.Directory(t)
			start(t, r, map[string]string{"shared.md": "# Shared\n"}).push()
			clones := []replica{clone(t, r), clone(t, r), clone(t, r)}
			written, forgotten := map[string]bool{}, []string{}
			for step := range 40 {
				v := clones[random.IntN(len(clones))]
				files := v.files()
				switch word, path := fmt.Sprintf("word%02dx", step), fmt.Sprintf("note%02d.md", step); random.IntN(7) {
				case 0, 1:
					v.write("shared.md", files["shared.md"]+"- "+word+"\n").save("Add " + word)
					written[word] = true
				case 2:
					v.write(path, word+"\n").save("")
					written[word] = true
				case 3:
					var candidates []string
					for _, path := range slices.Sorted(maps.Keys(files)) {
						if strings.HasPrefix(path, "note") && files[path] != "" {
							candidates = append(candidates, path)
						}
					}
					if len(candidates) > 0 {
						path := candidates[random.IntN(len(candidates))]
						forgotten = append(forgotten, strings.TrimSpace(files[path]))
						v.forgetNote(path)
					}
				case 4:
					if words := slices.Sorted(maps.Keys(written)); len(words) > 0 {
						forgotten = append(forgotten, words[random.IntN(len(words))])
						v.forgetText(forgotten[len(forgotten)-1])
					}
				default:
					v.push()
				}
			}
			for _, v := range slices.Concat(clones, clones) {
				v.push()
			}
			for _, v := range append(clones, clone(t, r)) {
				v.lacks(forgotten...)
				memorytest.Sound(t, v.Dir)
				expect.Equal(t, v.runGit("rev-parse", "HEAD"), clones[0].runGit("rev-parse", "HEAD"))
			}
			all := strings.Join(slices.Collect(maps.Values(clones[0].files())), "")
			for word := range written {
				if n := strings.Count(all, word); n != 1 && !slices.Contains(forgotten, word) {
					t.Errorf("%s is there %d times", word, n)
				}
			}
			onlyCurrentBundles(t, r)
		})
	}
}
