package forget

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// Note returns the rule that forgets the note which is, or last was, at path in the
// history of tip. The rule covers the note's earlier paths too, but not other notes
// that have had one of those paths. tip is a commit of the work tree.
func Note(ctx context.Context, batch *git.Batch, tip git.ID, name, path string) (Rule, error) {
	objects := batch.Objects
	t := tracer{Rule: newRule(), tip: tip, path: path, paths: map[git.ID][]string{}, entries: map[string]bool{}, undated: map[string]bool{}}
	t.Name, t.Path = t.digest("name", fold(name)), t.digest("path", path)
	history, err := objects.Compare(tip, git.ID{})
	if err != nil {
		return t.Rule, err
	}
	depths := map[git.ID]int{}
	for _, c := range history.Ahead {
		for _, parent := range c.Parents {
			depths[c.ID] = max(depths[c.ID], depths[parent])
		}
		depths[c.ID]++
	}
	if len(history.Ahead) > 0 {
		files, err := objects.DiffCommits(git.ID{}, tip)
		if _, present := diff(files).at(path); err != nil {
			return t.Rule, err
		} else if present {
			t.paths[tip] = []string{path}
		}
	}
	for _, id := range slices.Backward(history.Ahead) {
		c, err := objects.Commit(id.ID)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return t.Rule, err
		}
		s, err := readStep(objects, c, depths[c.ID])
		if err == nil {
			err = t.visit(s)
		}
		if err != nil {
			return t.Rule, err
		}
	}
	if _, err := batch.PlanRewrite(ctx, sideRefs{&t, objects}); err != nil {
		return t.Rule, err
	}
	for _, other := range t.others {
		if t.claims(other.step, other.path) {
			t.Spared = append(t.Spared, t.exactArrival(other.step, other.path))
		}
	}
	if err := t.dropSharedLines(objects); err != nil {
		return t.Rule, err
	}
	maps.Copy(t.entries, t.undated)
	t.Entries = slices.Sorted(maps.Keys(t.entries))
	return t.Rule, nil
}

// tracer follows a note back through history, children before their parents.
type tracer struct {
	Rule
	tip     git.ID
	path    string
	paths   map[git.ID][]string // where the note is in each commit
	others  []arrival           // of every other file
	entries map[string]bool
	undated map[string]bool // entries that other notes may have too
	last    git.ID          // the newest commit that has the note
}

// sideRefs is a git.Rewriter that changes nothing. It records the note's arrivals in
// other branches, tags and stashes.
type sideRefs struct {
	*tracer
	objects git.Objects
}

func (sideRefs) Message(message string) string { return message }

func (r sideRefs) Rewrite(ctx context.Context, ref git.ID) (git.ID, error) {
	history, err := r.objects.Compare(ref, r.tip)
	if err != nil {
		return ref, err
	}
	for _, ahead := range history.Ahead {
		c, err := r.objects.Commit(ahead.ID)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return ref, err
		}
		s, err := readStep(r.objects, c, 0)
		if err == nil && s.creates(r.path) {
			err = r.addArrival(s, r.path)
		}
		if err != nil {
			return ref, err
		}
	}
	return ref, nil
}

type arrival struct {
	step step
	path string
}

func (t *tracer) addArrival(s step, path string) error {
	origins, err := t.origins(s, path)
	t.Arrivals, t.Origins = append(t.Arrivals, t.arrival(s, path)), append(t.Origins, origins...)
	return err
}

func (t *tracer) visit(s step) error {
	here := t.paths[s.ID]
	if t.last.IsZero() && len(here) > 0 {
		t.last = s.ID
	}
	for _, c := range s.diffs[0] {
		original, isCopy := git.ConflictOf(c.Path)
		switch isOurs := slices.Contains(here, c.Path) || isCopy && original == t.path; {
		case c.New.IsZero() || !s.creates(c.Path):
		case isOurs && s.ID == t.tip:
			t.Uncommitted = true
		case isOurs:
			if err := t.addArrival(s, c.Path); err != nil {
				return err
			}
		default:
			t.others = append(t.others, arrival{step{Commit: git.Commit{Author: s.Author}, depth: s.depth}, c.Path})
		}
		if slices.Contains(here, c.Path) && notes.InTimeline(c.Path) && c.New.IsFile() {
			if err := t.addEntries(s.objects, c.Path, c.New.ID); err != nil {
				return err
			}
		}
	}
	for i, parent := range s.Parents {
		before, err := t.before(s, s.diffs[i], here)
		if err != nil {
			return err
		}
		t.paths[parent] = slices.Compact(slices.Sorted(slices.Values(append(before, t.paths[parent]...))))
	}
	return nil
}

// before returns the note's paths before d, given its paths after d.
func (t *tracer) before(s step, d diff, after []string) (paths []string, err error) {
	for _, path := range after {
		if c, changed := d.at(path); changed && c.Old.IsZero() {
			if path, err = s.movedFrom(d, c); err != nil {
				return nil, err
			}
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	// A file that was deleted from the note's last path is the note. A file that was
	// moved away from there is a different note.
	deleted, changed := d.at(t.path)
	if !changed || !deleted.New.IsZero() {
		return paths, nil
	}
	for _, c := range d {
		if !c.Old.IsZero() {
			continue
		}
		if original, _ := git.ConflictOf(c.Path); original == t.path {
			continue
		}
		if from, err := s.movedFrom(d, c); err != nil || from == t.path {
			return paths, err
		}
		if same, err := s.keepsID(deleted, c); err != nil || same {
			return paths, err
		}
	}
	return append(paths, t.path), nil
}
