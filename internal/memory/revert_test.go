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
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// commitAs commits the pending edits with the mark of a sandbox, and returns the commit.
func (r replica) commitAs(sandbox string) string {
	r.t.Helper()
	who := memory.NewMark(sandbox, "claude", false).Identity()
	memorytest.Git(r.t, r.Dir, "add", "--all")
	memorytest.Git(r.t, r.Dir, "commit", "--allow-empty", "--message", "Learn", "--author", who.Name+" <"+who.Email+">")
	return memorytest.Git(r.t, r.Dir, "rev-parse", "HEAD")
}

// noteAs records an event as a sandbox, or as the user if that is "".
func (r replica) noteAs(sandbox, event string, when time.Time) {
	if sandbox != "" {
		r.Writer = memory.NewMark(sandbox, "claude", true)
	}
	expect.Must(r.Note(r.t.Context(), event, when))
	r.Writer = memory.Mark{}
}

func (r replica) revert(options memory.RevertOptions) memory.Reverted {
	r.t.Helper()
	result, err := r.Revert(r.t.Context(), options)
	memorytest.Check(r.t, err)
	memorytest.Sound(r.t, r.Dir)
	return result
}

func (r replica) remove(path string) replica {
	memorytest.Check(r.t, os.Remove(filepath.Join(r.Dir, path)))
	return r
}

func (r replica) everything() string {
	files := r.files()
	var all strings.Builder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		all.WriteString(files[path])
	}
	return all.String()
}

func TestRevertKeepsWhatOthersWroteSince(t *testing.T) {
	const head, gone = "---\nid: n\n---\n", "no file"
	for name, c := range map[string]struct {
		before, poisoned, later, want string
		review                        bool
	}{
		"an append, then another":   {"- a\n", "- a\n- bad\n", "- a\n- bad\n- b\n", "- a\n- b\n", false},
		"the line next to it":       {"a\nb\n", "bad\nb\n", "bad\nB\n", "a\nB\n", false},
		"a deletion, then more":     {"- a\n- b\n", "- a\n", "- a\n- c\n", "- a\n- b\n- c\n", false},
		"a paragraph before it":     {"a\n", "a\n\nbad\n", "a\n\nb\n\nbad\n", "a\n\nb\n", false},
		"code before it":            {"a\n", "a\n```\nbad\n```\n", "a\n```\nb\n```\n```\nbad\n```\n", "a\n```\nb\n```\n", false},
		"corrected since":           {"port 1\n", "port 666\n", "port 2\n", "port 2\n", true},
		"put right by hand":         {"a\n", "bad\n", "a\n", "a\n", false},
		"saved with CRLF since":     {"a\n", "a\nbad\n", "a\r\nbad\r\nb\r\n", "a\r\nb\r\n", false},
		"a new note":                {gone, head + "bad\n", head + "bad\n", gone, false},
		"a new note, added to":      {gone, head + "- bad\n", head + "- bad\n- b\n", head + "- b\n", true},
		"a deleted note":            {"a\n", gone, gone, "a\n", false},
		"a deleted list, made anew": {"- a\n", gone, "- b\n", "- b\n- a\n", false},
		"a note deleted since":      {"a\n", "bad\n", gone, gone, false},
		"binary, changed since":     {"\x00a", "\x00bad", "\x00b", "\x00b", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, memorytest.Remote{}, map[string]string{"other.md": "x\n"})
			for i, content := range []string{c.before, c.poisoned, c.later} {
				if r.write("n.md", content); content == gone {
					r.remove("n.md")
				}
				r.commitAs([]string{"good", "bad"}[i%2])
			}
			result := r.revert(memory.RevertOptions{By: "bad"})
			if got, exists := r.files()["n.md"]; exists != (c.want != gone) || exists && got != c.want || len(result.Review) > 0 != c.review {
				t.Errorf("got %q (exists: %v) and %+v, want %q", got, exists, result, c.want)
			}
			expect.Equal(t, len(r.revert(memory.RevertOptions{By: "bad"}).Changes), 0)
		})
	}
}

func TestRevertFollowsAMoveAndARollup(t *testing.T) {
	t.Parallel()
	const plan = "---\nid: %s\n---\nA plan that is long enough to be known again.\n"
	r := start(t, memorytest.Remote{}, map[string]string{"plan.md": fmt.Sprintf(plan, "plan")})
	then := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	r.write("plan.md", fmt.Sprintf(plan, "plan")+"poison\n").commitAs("bad")
	for i, sandbox := range []string{"", "bad", "", "bad", "bad", ""} {
		r.noteAs(sandbox, map[string]string{"": "true", "bad": "poison"}[sandbox]+" about [[plan]]\nand more", then.Add(time.Duration(i)*25*time.Minute))
	}
	expect.Must(r.Move(t.Context(), "plan", "scheme"))
	expect.Must(r.Rollup(t.Context(), memory.RollupOptions{Now: then.AddDate(0, 0, 10)}))

	result := r.revert(memory.RevertOptions{By: "bad"})
	expect.Equal(t, len(result.Commits), 4)
	expect.Equal(t, result.Review, []string{})
	const event = "- 2026-03-04T%s:07Z true about [[scheme]]\n  and more\n"
	r.holds("scheme.md", fmt.Sprintf(plan, "scheme"), "timeline/daily/2026-03-04.md",
		"---\nid: 2026-03-04\ntype: timeline\naliases: []\n---\n"+fmt.Sprintf(event+event+event, "05:06", "05:56", "07:11"))
}

func TestRevertUndoesAMoveOfANoteThatHasChanged(t *testing.T) {
	t.Parallel()
	const plan = "A plan that is long enough to be known again.\n"
	r := start(t, memorytest.Remote{}, map[string]string{"plan.md": plan})
	moved := r.remove("plan.md").write("hidden.md", plan).commitAs("bad")
	r.write("hidden.md", plan+"More.\n")
	r.revert(memory.RevertOptions{Commits: []string{moved[:6]}})
	r.holds("plan.md", plan+"More.\n")
	expect.Equal(t, len(r.files()), 2)
}

func TestRevertReachesConflictCopies(t *testing.T) {
	a, b := pair(t, map[string]string{"port.md": "It is 1.\n", "list.md": "- a\n"})
	a.write("port.md", "It is 2.\n").write("list.md", "- a\n- b\n").push()
	b.remove("list.md").write("port.md", "It is 666.\n").commitAs("bad")
	b.push()
	a.write("new.md", "Poison.\n").commitAs("bad")
	a.push()
	expect.Equal(t, len(b.write("new.md", "True.\n").push().Conflicts), 1)
	expect.Equal(t, b.revert(memory.RevertOptions{By: "bad"}).Review, []string{})
	b.holds("port.md", "It is 2.\n", "new.md", "True.\n", "list.md", "- a\n- b\n")
	expect.Equal(t, len(b.files()), 4)
}

func TestARevertCanBeReverted(t *testing.T) {
	t.Parallel()
	r := start(t, memorytest.Remote{}, map[string]string{"a.md": "a\n"})
	r.write("a.md", "a\nb\n").commitAs("box")
	for range 2 {
		undone := r.revert(memory.RevertOptions{By: "claude@box"})
		r.holds("a.md", "a\n")
		r.revert(memory.RevertOptions{Commits: []string{undone.Head}})
		r.holds("a.md", "a\nb\n")
	}
}

// Three writers add and delete items and events on two machines. Undoing one must
// leave exactly what the other two did.
func TestRevertLeavesWhatTheOthersDid(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random, remote := rand.New(rand.NewPCG(seed, 2)), memorytest.Directory(t)
		first := start(t, remote, map[string]string{"list.md": "# List\n", "comms/chat.md": "# Chat\n"})
		first.push()
		replicas, then := []replica{first, clone(t, remote)}, time.Date(2026, 3, 4, 5, 0, 0, 0, time.UTC)
		want := map[string]int{}
		for step := range 40 {
			r, writer := replicas[random.IntN(2)], []string{"bad", "good", "fine"}[random.IntN(3)]
			path, line := []string{"list.md", "comms/chat.md"}[random.IntN(2)], fmt.Sprintf("%s %d.", writer, step)
			lines := slices.Collect(strings.Lines(r.files()[path]))
			switch want[line] = 0; random.IntN(7) {
			case 0, 1:
				r.push()
				continue
			case 2:
				if at := random.IntN(len(lines)); at > 0 && path != "list.md" {
					if writer != "bad" {
						want[strings.TrimSpace(lines[at][2:])] = 0
					} else if want[strings.TrimSpace(lines[at][2:])] == 0 {
						continue // whose deletion counts is then a matter of order
					}
					r.write(path, strings.Join(slices.Delete(lines, at, at+1), "")).commitAs(writer)
					r.push()
					replicas[0].push()
					replicas[1].push()
				}
				continue
			case 3:
				r.noteAs(writer, line, then.Add(time.Duration(step)*5*time.Minute))
			default:
				r.write(path, strings.Join(lines, "")+"- "+line+"\n").commitAs(writer)
			}
			if writer != "bad" {
				want[line] = 1
			}
		}
		replicas[1].push()
		first.push()
		expect.Must(first.Rollup(t.Context(), memory.RollupOptions{Now: then.AddDate(0, 0, 10*int(seed%2))}))
		first.revert(memory.RevertOptions{By: "bad"})
		all := first.everything()
		for line, n := range want {
			if got := strings.Count(all, line); got != n {
				t.Errorf("seed %d: %q is there %d times, want %d", seed, line, got, n)
			}
		}
	}
}
