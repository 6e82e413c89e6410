package git

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func idsOf(lines string) (ids []ID) {
	for line := range strings.Lines(lines) {
		ids = append(ids, expect.Must(ParseID(line[:2*idSize])))
	}
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids)
}

func TestExportHasWhatRefsReachAndNoMore(t *testing.T) {
	memorytest.Need(t, "git")
	dir, copied, random := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(3, 0))
	git := func(args ...string) string { return memorytest.Git(t, dir, args...) }
	git("init", "-q")
	memorytest.Git(t, copied, "init", "-q", "--bare")
	text := strings.Repeat("a line that makes git store deltas\n", 50)
	var held, all []ID
	for round := range 30 {
		memorytest.Write(t, dir, map[string]string{fmt.Sprint("d", random.IntN(3), "/f", random.IntN(3)): fmt.Sprint(text, round)})
		git("add", "-A")
		git("commit", "-qm", fmt.Sprint(round))
		// The larger version is the one that git makes the base of the others.
		memorytest.Write(t, dir, map[string]string{"d0/f0": fmt.Sprint(text, text, "secret", round)})
		git("stash", "-qu")
		git([][]string{{"tag", "-am", "tag", fmt.Sprint("v", round)}, {"gc", "-q"}, {"repack", "-qd"}, {"commit", "-q", "--amend", "-m", "again"}}[random.IntN(4)]...)
		if round%3 != 0 {
			continue
		}
		tree, _ := WorkTreeAt(dir, os.Getenv)
		r := expect.Must(tree.OpenObjects())
		tips := idsOf(git("rev-parse", "--branches", "--tags"))
		for name, source := range expect.Must(r.Export(t.Context(), Wanted{Tips: tips, Held: held}, t.TempDir())) {
			to := filepath.Join(copied, "objects", name)
			expect.OK(t, os.MkdirAll(filepath.Dir(to), 0o700))
			expect.OK(t, os.WriteFile(to, expect.Must(os.ReadFile(source)), 0o600))
		}
		r.Close()
		held, all = tips, append(all, idsOf(git("rev-list", "--objects", "--branches", "--tags"))...)
		slices.SortFunc(all, compareIDs)
		all = slices.Compact(all)
		if got := idsOf(memorytest.Git(t, copied, "cat-file", "--batch-all-objects", "--batch-check")); !slices.Equal(got, all) {
			t.Fatalf("round %d: the copy has %d objects, and the refs have reached %d", round, len(got), len(all))
		}
	}
	memorytest.Git(t, copied, "fsck", "--no-dangling")
}

func TestAttributesAgreeWithGit(t *testing.T) {
	memorytest.Need(t, "git")
	dir := t.TempDir()
	memorytest.Git(t, dir, "init", "-q")
	top := "\ufeff# filter=no\r\n[attr]sealed filter=crypt binary\n*.bin filter=lfs -text\r\nkeys/** sealed\n\"a b\" filter=quoted\nc[[:space:]]d filter=lfs\n" +
		"* text=auto\n*.png binary\n/top filter=top\nkeys/open !filter\nfolder/ filter=none\n"
	inner := "*.bin -filter\ntop filter=inner\n"
	memorytest.Write(t, dir, map[string]string{".gitattributes": top, "sub/.gitattributes": inner, ".git/info/attributes": "own.bin filter=own\n"})
	tree, _ := WorkTreeAt(dir, os.Getenv)
	rules := tree.Attributes(Attributes{}.With(top, "").With(inner, "sub/"))
	spelled := map[string]string{"": "unspecified", AttributeSet: "set", AttributeUnset: "unset"}
	for _, p := range []string{"x.bin", "sub/x.bin", "sub/own.bin", "subway.bin", "keys/a/b", "keys/open", "a b", "c d", "x.png", "top", "d/top", "sub/d/top", "folder/x"} {
		for _, name := range []string{"filter", "text"} {
			got := rules.Value(p, name)
			if word, ok := spelled[got]; ok {
				got = word
			}
			expect.Equal(t, p+": "+name+": "+got, strings.TrimSpace(memorytest.Git(t, dir, "check-attr", name, "--", p)))
		}
	}
}

func FuzzAttributes(f *testing.F) {
	f.Add("[attr]m filter=x\n\"a\\tb\" m -text !eol\n", "a\tb")
	f.Fuzz(func(t *testing.T, text, p string) {
		rules := Attributes{}.With(text, "")
		if value := rules.Value(p, "filter"); value != "" && value != AttributeSet && value != AttributeUnset && !slices.Contains(rules.Values("filter"), value) {
			t.Fatalf("%q is not among the values", value)
		}
	})
}

func FuzzRelink(f *testing.F) {
	f.Add([]byte("tree " + strings.Repeat("1", 40) + "\nauthor A <a> 1 +0000\ncommitter A <a> 2 +0000\ngpgsig x\n parent y\n\nmessage\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, parent := BlobID(data), BlobID(nil)
		if gotTree, parents, _ := commitLinks(relink(data, tree, []ID{parent}, messageOf(data))); gotTree != tree || !slices.Equal(parents, []ID{parent}) {
			t.Fatalf("relinked to %s and %s", gotTree, parents)
		}
		for e := range rawEntries(data) {
			if len(e.name) > len(data) {
				t.Fatal("a name is longer than its tree")
			}
		}
	})
}
