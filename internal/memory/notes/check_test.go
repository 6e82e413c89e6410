package notes

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestNamesThatDifferOnlyInStyle(t *testing.T) {
	for pair, want := range map[[2]string]Kind{
		{"trip-plan", "Trip Plan"}: SimilarName, {"trip_plan", "TripPlan"}: SimilarName, {"план-б", "План Б"}: SimilarName,
		{"v1.2", "v1-2"}: SimilarName, {"trip", "Trip"}: DuplicateID,
		{"v1.23", "v12.3"}: "", {"c", "c++"}: "", {"trip-plan", "trip-plans"}: "", {"-", "_"}: "",
	} {
		var got Kind
		for _, p := range indexOf(map[string]string{"a/" + pair[0] + ".md": header(pair[0], "fact"), "b/" + pair[1] + ".md": header(pair[1], "fact")}).Check() {
			got += p.Kind
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", pair, got, want)
		}
	}
}

func TestAHarnessKeepsItsNotesInItsOwnWay(t *testing.T) {
	expect.Equal(t, indexOf(map[string]string{
		"agent-memory/claude/MEMORY.md":  "- [Staging](staging.md) — where to try things\n",
		"agent-memory/claude/staging.md": "---\nname: staging\ndescription: Note: it is shared\nmetadata:\n  type: project\n---\nSee [[not-yet-written]].\n",
		"entities/projects/staging.md":   header("staging", "project"),
		"entities/people/ann.md":         header("ann", "person") + "Owns [[staging]].\n",
	}).Check(), []Problem{})
}
