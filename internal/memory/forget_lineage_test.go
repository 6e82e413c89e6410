package memory_test

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// saveLongAgo commits at a time that is always the same.
func (r replica) saveLongAgo() replica { return r.saveLongAgoAs("ann@example.com") }

func (r replica) saveLongAgoAs(email string) replica {
	r.t.Helper()
	r.runGit("add", ".")
	const when = "2020-01-01T00:00:00Z"
	commit := exec.CommandContext(r.t.Context(), "git", "-C", r.Dir, "commit", "--message", "Write", "--date", when)
	commit.Env = append(os.Environ(), "GIT_COMMITTER_DATE="+when, "GIT_AUTHOR_EMAIL="+email)
	expect.OK(r.t, commit.Run())
	return r
}

// agreeAfterForgetting has a forget a note about an ocelot while b is stale, and checks what every clone then has.
func agreeAfterForgetting(t *testing.T, r memorytest.Remote, a, b replica, name string, files ...string) {
	t.Helper()
	a.forgetNote(name)
	a.push()
	b.push()
	a.pull()
	for _, v := range []replica{a, b, clone(t, r)} {
		v.holds(files...)
		v.lacks("ocelot")
		expect.Equal(t, v.runGit("rev-parse", "HEAD"), b.runGit("rev-parse", "HEAD"))
	}
}

func TestACloneKeepsItsOwnNoteAtAForgottenPath(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"committed", "uncommitted", "neither committed", "replaced", "same second"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := memorytest.Directory(t)
			a := start(t, r, nil)
			a.push()
			b := clone(t, r)
			if a.write("todo.md", "# Todo\nfeed the ocelot at noon\n"); kind != "neither committed" {
				a.saveLongAgo().push()
			}
			if kind == "replaced" {
				b.pull()
				expect.OK(t, os.Remove(b.Dir+"/todo.md"))
				b.save("")
			}
			if b.write("todo.md", "# Todo\nbuy milk\nring the bank twice\n"); kind == "committed" {
				b.save("")
			} else if kind == "same second" {
				b.saveLongAgo()
			}
			agreeAfterForgetting(t, r, a, b, "todo", "todo.md", "# Todo\nbuy milk\nring the bank twice\n")
		})
	}
}

func TestACloneThatRestoredAForgottenNoteDoesNotBringItBack(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, nil).write("todo.md", "feed the ocelot\n").saveLongAgo()
	a.push()
	b := clone(t, r)
	expect.OK(t, os.Remove(b.Dir+"/todo.md"))
	b.save("").write("todo.md", "feed the ocelot\n").save("")
	agreeAfterForgetting(t, r, a, b, "todo")
}

func TestACloneKeepsItsOwnNoteThatItHadMergedWithTheForgottenOne(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, nil)
	a.push()
	b := clone(t, r).write("todo.md", "buy milk\n").save("")
	a.write("todo.md", "feed the ocelot\n").saveLongAgo().push()
	b.pull()
	agreeAfterForgetting(t, r, a, b, "todo")
	expect.Contains(t, strings.Join(slices.Collect(maps.Values(a.files())), ""), "buy milk")
}

func TestANoteGoesFromAStashAndFromACommitMadeWhileAsking(t *testing.T) {
	t.Parallel()
	a := start(t, memorytest.Directory(t), nil)
	a.write("todo.md", "a stashed ocelot\n").runGit("stash", "--include-untracked")
	found := expect.Must(a.write("todo.md", "feed the ocelot\n").FindNote(t.Context(), "todo"))
	a.saveLongAgo()
	expect.OK(t, a.Forget(t.Context(), found))
	a.lacks("ocelot")
}

func TestANoteThatLooksLikeAMoveKeepsItsOwnLines(t *testing.T) {
	t.Parallel()
	const shared = "works at the ocelot sanctuary\nlives by the ocelot sanctuary\n"
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{"al.md": "---\nid: al\ntype: person\n---\n" + shared + "likes tea\n"})
	a.push()
	b := clone(t, r)
	expect.OK(t, os.Remove(b.Dir+"/al.md"))
	const header = "---\nid: bo\ntype: person\n---\n"
	b.write("bo.md", header+shared+"plays go\n").save("").write("bo.md", header+shared+"plays go\nrows\n")
	agreeAfterForgetting(t, r, a, b, "al", "bo.md", header+"plays go\nrows\n")
}

func TestACloneKeepsItsEventAtTheTimeOfAForgottenOne(t *testing.T) {
	t.Parallel()
	const hour, own = "timeline/raw/2020-01-01T10-events.md", "- 2020-01-01T10:00:00Z had tea\n"
	const theirs = "- 2020-01-01T10:00:00Z met the ocelot\n"
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{hour: theirs})
	a.push()
	b := clone(t, r).write(hour, theirs+own).save("").write(hour, "- 2020-01-01T10:00:00Z fed the ocelot\n"+own)
	agreeAfterForgetting(t, r, a, b, "2020-01-01T10-events", hour, own)
}

func TestNotesThatAreCreatedInOneSecondAreToldApart(t *testing.T) {
	t.Parallel()
	const ann, one, two = "ann@example.com", "agent@one" + git.MarkDomain, "agent@two" + git.MarkDomain
	const forgotten, own = "feed the ocelot\n", "ring the banker\n"
	for name, c := range map[string]struct{ author, content, otherAuthor string }{
		"same author and size": {ann, forgotten, ann},
		"same sandbox name":    {one, forgotten, one},
		"two sandboxes":        {one, forgotten, two},
		"a sandbox and a user": {one, forgotten, ann},
		"a masked secret":      {one, forgotten + "[secret KEY]\n", two},
		"same first version":   {one, own, two},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := memorytest.Directory(t)
			a := start(t, r, nil)
			a.push()
			b := clone(t, r).write("todo.md", own).saveLongAgoAs(c.otherAuthor)
			a.write("todo.md", c.content).saveLongAgoAs(c.author).write("todo.md", "brush the ocelot\n").push()
			agreeAfterForgetting(t, r, a, b, "todo", "todo.md", own)
		})
	}
}

func TestANoteIsRecognisedAfterAnotherRuleChangedIt(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"the same clone", "another clone"} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			r := memorytest.Directory(t)
			a := start(t, r, nil).write("todo.md", "feed the ocelot\nand the gecko\n").saveLongAgo()
			a.push()
			b := clone(t, r)
			map[string]replica{"the same clone": a, "another clone": b}[first].forgetText("gecko")
			agreeAfterForgetting(t, r, a, b, "todo")
		})
	}
}

func TestARollupLosesRewordedEventsAndKeepsOthersOfTheSameTime(t *testing.T) {
	t.Parallel()
	const note, other, month = "timeline/raw/2020-01-01T10-diary.md", "timeline/raw/2020-01-01T10-events.md", "timeline/monthly/2020-01.md"
	const met, fed = "- 2020-01-01T10:00:00Z met the ocelot\n", "- 2020-01-01T10:00:00Z fed the ocelot\n"
	const tea = "- 2020-01-01T10:00:00Z met the baker\n"
	section := func(event string) string { return "\n## 2020-01-01T10-diary\n\nDiary\n\n" + event + "PIN zq71\n\n" }
	for _, reworded := range []string{"never", "before the rollup", "in the rollup", "after the rollup"} {
		t.Run(reworded, func(t *testing.T) {
			t.Parallel()
			r := memorytest.Directory(t)
			a := start(t, r, map[string]string{note: "Diary\n\n" + met + "PIN zq71\n", other: tea})
			a.push()
			b, event := clone(t, r), met
			switch reworded {
			case "before the rollup":
				b.write(note, "Diary\n\n"+fed+"PIN zq71\n").save("")
				event = fed
			case "in the rollup":
				event = fed
			}
			expect.OK(t, os.RemoveAll(b.Dir+"/timeline/raw"))
			if b.write(month, section(event)+tea).save("Roll up"); reworded == "after the rollup" {
				b.write(month, section(fed)+tea)
			}
			agreeAfterForgetting(t, r, a, b, "2020-01-01T10-diary", month, "\n"+tea)
			b.lacks("zq71")
		})
	}
}

func TestALineThatWasRewordedInAMoveGoes(t *testing.T) {
	t.Parallel()
	const kept = "works at the ocelot sanctuary\nlives by the ocelot sanctuary\n"
	const al, bo = "---\nid: al\n---\n", "---\nid: bo\n---\n"
	for name, c := range map[string]struct {
		note  string
		moved []string // one commit each
		want  string
	}{
		"reworded":       {kept + "feeds the ocelot at noon\n", []string{kept + "Feeds an ocelot at one.\nplays go\n"}, "plays go\n"},
		"reworded later": {kept + "feeds the ocelot\n", []string{kept + "feeds the ocelot\nplays go\n", kept + "feeds the old ocelot\nplays go\n"}, "plays go\n"},
		"reworded twice": {kept + "feeds the ocelot\n", []string{kept + "feeds the old ocelot\nplays go\n", kept + "walks an old ocelot with the dog\nplays go\n"}, "plays go\n"},
		"most lines":     {al + "feeds the ocelot\n", []string{al + "feeds an ocelot\nplays go\n"}, al + "plays go\n"},
		"with a new id":  {al + kept + "ocelot PIN zq71\n", []string{bo + kept + "- the ocelot's PIN: zq71\nplays go\n"}, bo + "plays go\n"},
		"a similar note": {al + kept + "was born in Leeds\n", []string{bo + kept + "was born in York\n"}, bo + "was born in York\n"},
		"a similar line": {kept + "feeds the ocelot\n", []string{kept + "feeds the ocelot\nfeeds the cat\n"}, "feeds the cat\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := memorytest.Directory(t)
			a := start(t, r, map[string]string{"al.md": c.note})
			a.push()
			b := clone(t, r)
			expect.OK(t, os.Remove(b.Dir+"/al.md"))
			for _, content := range c.moved {
				b.write("bo.md", content).save("")
			}
			agreeAfterForgetting(t, r, a, b, "al", "bo.md", c.want)
		})
	}
}

func TestANoteThatMovedAwayWithItsIDIsAnotherNote(t *testing.T) {
	t.Parallel()
	const moved = "---\nid: al\n---\nrows\nplays chess on Sundays\n"
	a := start(t, memorytest.Directory(t), map[string]string{"al.md": "---\nid: al\n---\nrows\nswims\n"})
	expect.OK(t, os.Remove(a.Dir+"/al.md"))
	a.write("alan.md", moved).save("").write("al.md", "an ocelot\n").save("").forgetNote("al.md")
	a.holds("alan.md", moved)
	a.lacks("ocelot")
}
