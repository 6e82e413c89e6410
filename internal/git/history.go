package git

import (
	"maps"
	"slices"
)

// Step is a commit without its message and authors, which would take too much memory for a
// whole history.
type Step struct {
	ID, Tree ID
	Parents  []ID
	when     int64
}

func (o Objects) step(id ID) (Step, error) {
	c, err := o.Commit(id)
	return Step{c.ID, c.Tree, c.Parents, c.Committer.When.Unix()}, err
}

// Comparison is how two commits are related. Where clocks were wrong, Ahead
// may also hold commits that both sides have; it never lacks one.
type Comparison struct {
	Ahead []Step // what only the first has, parents before their children
	Bases []ID   // the best common ancestors; none for unrelated histories
}

// Compare relates a to b, reading no further back than where they meet.
func (o Objects) Compare(a, b ID) (Comparison, error) {
	ahead, candidates, err := o.walkToBases(a, b)
	if err != nil {
		return Comparison{}, err
	}
	result := Comparison{Ahead: parentsFirst(ahead)}
	for _, base := range candidates {
		redundant := false
		for _, other := range candidates {
			if other != base && !redundant {
				if redundant, err = o.Contains(other, base); err != nil {
					return Comparison{}, err
				}
			}
		}
		if !redundant {
			result.Bases = append(result.Bases, base)
		}
	}
	return result, nil
}

// Contains reports whether commit is part of the history of tip.
func (o Objects) Contains(tip, commit ID) (bool, error) {
	if commit.IsZero() || tip == commit {
		return true, nil
	}
	_, common, err := o.walkToBases(tip, commit)
	return slices.Contains(common, commit), err
}

// walkToBases walks back from both commits, newest first, until every remaining commit is an
// ancestor of a common ancestor. Dates only order the walk.
func (o Objects) walkToBases(a, b ID) (onlyA map[ID]Step, common []ID, err error) {
	const fromA, fromB, behind = 1, 2, 4
	marks, commits := map[ID]int{}, map[ID]Step{}
	var queue []Step
	mark := func(id ID, with int) error {
		if id.IsZero() || marks[id]&with == with {
			return nil
		}
		c, err := o.step(id)
		marks[id] |= with
		commits[id] = c
		queue = enqueue(queue, c)
		return err
	}
	if err := mark(a, fromA); err != nil {
		return nil, nil, err
	}
	if err := mark(b, fromB); err != nil {
		return nil, nil, err
	}
	for slices.ContainsFunc(queue, func(c Step) bool { return marks[c.ID]&behind == 0 }) {
		c := queue[0]
		queue = queue[1:]
		with := marks[c.ID]
		if with == fromA|fromB {
			if !slices.Contains(common, c.ID) {
				common = append(common, c.ID)
			}
			with |= behind
		}
		for _, parent := range c.Parents {
			if err := mark(parent, with); err != nil {
				return nil, nil, err
			}
		}
	}
	maps.DeleteFunc(commits, func(id ID, _ Step) bool { return marks[id] != fromA })
	return commits, common, nil
}

// enqueue keeps queue newest first, and in order of arrival within a second.
func enqueue(queue []Step, c Step) []Step {
	at := len(queue)
	for at > 0 && queue[at-1].when < c.when {
		at--
	}
	return slices.Insert(queue, at, c)
}

// Log calls visit for tip and its ancestors, newest first, while it returns true.
func (o Objects) Log(tip ID, visit func(Commit) (bool, error)) error {
	var queue []Step
	seen := map[ID]bool{{}: true}
	for next := []ID{tip}; ; next, queue = queue[0].Parents, queue[1:] {
		for _, id := range next {
			if seen[id] {
				continue
			}
			c, err := o.step(id)
			if err != nil {
				return err
			}
			seen[id], queue = true, enqueue(queue, c)
		}
		if len(queue) == 0 {
			return nil
		}
		c, err := o.Commit(queue[0].ID)
		if err != nil {
			return err
		}
		if more, err := visit(c); err != nil || !more {
			return err
		}
	}
}

// parentsFirst empties commits into a slice in which none precedes a parent.
func parentsFirst(commits map[ID]Step) []Step {
	sorted := make([]Step, 0, len(commits))
	stack := slices.SortedFunc(maps.Keys(commits), compareIDs)
	for len(stack) > 0 {
		c, waiting := commits[stack[len(stack)-1]]
		if at := slices.IndexFunc(c.Parents, func(p ID) bool { _, ok := commits[p]; return ok }); at >= 0 {
			stack = append(stack, c.Parents[at])
			continue
		}
		stack = stack[:len(stack)-1]
		if waiting {
			delete(commits, c.ID)
			sorted = append(sorted, c)
		}
	}
	return sorted
}

func compareIDs(a, b ID) int { return slices.Compare(a[:], b[:]) }
