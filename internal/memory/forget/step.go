package forget

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

// step is a commit with its changes against each parent, or against nothing if it has none.
type step struct {
	git.Commit
	objects git.Objects
	diffs   []diff
	// depth is the length of the longest chain of commits that ends here. A rewrite
	// keeps it, and it tells apart commits of the same second.
	depth int
	// hasRecord is set if the commit has the rule's record, and isWork if it holds the work tree.
	hasRecord, isWork bool
}

// diff is a list of changes, sorted by path.
type diff []git.Change

func (d diff) at(path string) (git.Change, bool) {
	i, ok := slices.BinarySearchFunc(d, path, func(c git.Change, p string) int { return strings.Compare(c.Path, p) })
	if !ok {
		return git.Change{}, false
	}
	return d[i], true
}

func readStep(objects git.Objects, c git.Commit, depth int) (step, error) {
	s, parents := step{Commit: c, objects: objects, depth: depth}, c.Parents
	if len(parents) == 0 {
		parents = []git.ID{{}}
	}
	for _, parent := range parents {
		changes, err := objects.DiffCommits(parent, c.ID)
		if err != nil {
			return s, err
		}
		s.diffs = append(s.diffs, changes)
	}
	return s, nil
}

// creates reports whether s adds a file at a path where no parent had one.
func (s step) creates(path string) bool {
	return !slices.ContainsFunc(s.diffs, func(d diff) bool {
		c, changed := d.at(path)
		return !changed || !c.Old.IsZero()
	})
}

// movedFrom returns the previous path of a file that d adds, or "". Within the timeline,
// an apparent move is a rollup, which combines several notes, so it does not count.
func (s step) movedFrom(d diff, added git.Change) (string, error) {
	removed := slices.DeleteFunc(slices.Clone(d), func(c git.Change) bool {
		return !c.New.IsZero() || notes.InTimeline(c.Path) && notes.InTimeline(added.Path)
	})
	at, err := merge.Closest(s.objects, added.Path, added.New, removed)
	if err != nil || at < 0 {
		return "", err
	}
	return removed[at].Path, nil
}

// keepsID reports whether an added file has the id of a deleted one, which shows a move
// however much the text has changed.
func (s step) keepsID(deleted, added git.Change) (bool, error) {
	if _, isCopy := git.ConflictOf(added.Path); isCopy || notes.InTimeline(added.Path) {
		return false, nil
	}
	before, err := readText(s.objects, deleted.Old)
	if err != nil || idOf(before) == "" {
		return false, err
	}
	after, err := readText(s.objects, added.New)
	return idOf(after) == idOf(before), err
}

// idOf returns the id in a note's frontmatter, or "".
func idOf(note string) string {
	block, _ := text.Frontmatter(note)
	_, rest, _ := strings.Cut("\n"+block, "\nid:")
	id, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(id, " \t\r\"'")
}

// readText returns a file's text, or "" if the entry is not a file.
func readText(objects git.Objects, file git.Entry) (string, error) {
	if !file.IsFile() {
		return "", nil
	}
	data, err := objects.Blob(file.ID)
	return text.Read(data), err
}

// arrival identifies the creation of a file by its path and author time, which stay
// the same when the vault copies a guest's commit.
func (r Rule) arrival(s step, path string) string {
	return r.digest("arrival", fmt.Sprint(s.Author.When.Unix(), " ", path))
}

func (r Rule) exactArrival(s step, path string) string {
	return r.digest("spared", fmt.Sprint(s.Author.When.Unix(), " ", s.depth, " ", path))
}

func (r Rule) isLastPath(path string) bool { return r.Path == r.digest("path", path) }

// claims reports whether r lists the creation of a file at path by s. The path alone
// is not enough, since another clone may have its own note there.
func (r Rule) claims(s step, path string) bool {
	return !s.hasRecord && slices.Contains(r.Arrivals, r.arrival(s, path)) && !slices.Contains(r.Spared, r.exactArrival(s, path))
}
