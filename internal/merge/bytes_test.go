package merge_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/merge"
)

// sourceVersions returns a base and two edits of it in which most lines repeat,
// as in source code, so that many diffs are equally short.
func sourceVersions(seed uint64) (base, ours, theirs string) {
	random := rand.New(rand.NewPCG(seed, 1))
	stock := []string{"}\n", "\n", "\t}\n", "\tif err != nil {\n", "\t\treturn err\n", "}\r\n", "\r\n", "// caf\xe9\n"}
	stock = stock[:2+random.IntN(len(stock)-1)]
	some := func(n, rarePercent int) []string {
		lines := make([]string, n)
		for i := range lines {
			if lines[i] = stock[random.IntN(len(stock))]; random.IntN(100) < rarePercent {
				lines[i] = fmt.Sprintf("\tstep%d()\n", random.IntN(500))
			}
		}
		return lines
	}
	original := some(random.IntN(150), random.IntN(60))
	edit := func(lines []string, times int) []string {
		for range times {
			at := random.IntN(len(lines) + 1)
			end := min(at+random.IntN(5), len(lines))
			from := random.IntN(len(lines) + 1)
			added := [][]string{nil, some(3, 30), some(random.IntN(25), 85), lines[from:min(from+6, len(lines))]}[random.IntN(4)]
			lines = slices.Concat(lines[:at], added, lines[end:])
		}
		return lines
	}
	save := func(lines []string) string {
		if random.IntN(8) == 0 {
			return strings.TrimSuffix(strings.Join(lines, ""), "\n")
		}
		return strings.Join(lines, "")
	}
	shared := edit(original, random.IntN(2))
	return save(original), save(edit(shared, 1+random.IntN(4))), save(edit(shared, 1+random.IntN(4)))
}

func TestBytesAgreesWithGitWhereLinesRepeat(t *testing.T) {
	memorytest.Need(t, "git")
	dir, conflicts := t.TempDir(), 0
	const seeds = 600
	for seed := range uint64(seeds) {
		base, ours, theirs := sourceVersions(seed)
		memorytest.Write(t, dir, map[string]string{"base": base, "ours": ours, "theirs": theirs})
		want, conflict := exec.Command("git", "-C", dir, "merge-file", "-p", "ours", "base", "theirs").Output()
		got, clean := merge.Bytes([]byte(base), []byte(ours), []byte(theirs))
		if clean != (conflict == nil) || clean && string(got) != string(want) {
			t.Errorf("seed %d: got %q (clean: %v), git has %q", seed, got, clean, want)
		}
		if !clean {
			conflicts++
		}
	}
	if conflicts < seeds/10 || conflicts > seeds*9/10 {
		t.Fatalf("%d of %d merges conflict, which tests only one outcome", conflicts, seeds)
	}
}

func TestBytesRefusesBinaryFiles(t *testing.T) {
	for binary := range 3 {
		versions := [][]byte{[]byte("a\nb\nc\n"), []byte("A\nb\nc\n"), []byte("a\nb\nC\n")}
		versions[binary] = append(versions[binary], 0)
		if got, clean := merge.Bytes(versions[0], versions[1], versions[2]); clean || !slices.Equal(got, versions[2]) {
			t.Errorf("with a NUL in version %d: got %q (clean: %v)", binary, got, clean)
		}
	}
}

func TestBytesMergesAFileThatWasShuffled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{300, 700, 20000} {
		lines := make([]string, size)
		for i := range lines {
			lines[i] = fmt.Sprintln(random.IntN(size / 2))
		}
		base := strings.Join(lines, "")
		random.Shuffle(size, func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		shuffled := strings.Join(lines[:size/(1+size%3)], "")
		got, clean := merge.Bytes([]byte(base+"middle\nend\n"), []byte(shuffled+"middle\nend\n"), []byte(base+"middle\nEND\n"))
		if !clean || string(got) != shuffled+"middle\nEND\n" {
			t.Errorf("%d lines: the merge lacks a change (clean: %v)", size, clean)
		}
	}
}
