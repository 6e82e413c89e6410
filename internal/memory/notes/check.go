package notes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/git"
)

// Kind is a sort of problem.
type Kind string

// The kinds of problem.
const (
	Conflict       Kind = "conflict"
	DuplicateID    Kind = "duplicate-id"
	BadFrontmatter Kind = "bad-frontmatter"
	WrongStatus    Kind = "wrong-status"
	AmbiguousLink  Kind = "ambiguous-link"
	BrokenLink     Kind = "broken-link"
	NoFrontmatter  Kind = "missing-frontmatter"
)

// Problem is a place where a vault breaks its rules.
type Problem struct {
	Kind    Kind   `json:"kind"`
	Path    string `json:"path"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Check returns the problems by kind, the most pressing first, and then by place.
func (x *Index) Check() []Problem {
	problems := []Problem{}
	for _, p := range x.files {
		if original, ok := git.ConflictOf(p); ok {
			problems = append(problems, Problem{Conflict, p, 1, "another version of " + original + "; move what is right there, then delete this copy"})
		}
	}
	for _, n := range x.Notes {
		problems = append(problems, n.check()...)
		if same := x.byID[key(n.ID)]; same[0] != n.Path {
			problems = append(problems, Problem{DuplicateID, n.Path, max(n.fields["id"].line, 1), fmt.Sprintf("%q is also the id of %s", n.ID, same[0])})
		}
	}
	for n, l := range x.links() {
		switch {
		case len(l.leadsTo) > 1:
			message := fmt.Sprintf("%s could mean %s or %s", l, l.leadsTo[0], l.leadsTo[1])
			if more := len(l.leadsTo) - 2; more > 0 {
				message += fmt.Sprintf(", or %d more", more)
			}
			problems = append(problems, Problem{AmbiguousLink, n.Path, l.line, message})
		case len(l.leadsTo) == 0 && !x.leadsElsewhere(n.Path, l.link):
			problems = append(problems, Problem{BrokenLink, n.Path, l.line, fmt.Sprintf("%s leads nowhere", l)})
		}
	}
	order := []Kind{Conflict, DuplicateID, BadFrontmatter, WrongStatus, AmbiguousLink, BrokenLink, NoFrontmatter}
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind))
	})
	return problems
}

// leadsElsewhere reports a Markdown link to a folder, or out of the vault.
func (x *Index) leadsElsewhere(from string, l link) bool {
	place := path.Join(path.Dir(from), l.target)
	return l.markdown && (place == "." || place == ".." || strings.HasPrefix(place, "../") || len(x.filesUnder(place)) > 0)
}

func (n *Note) check() []Problem {
	if n.flaw != nil {
		return []Problem{*n.flaw}
	}
	var problems []Problem
	var missing []string
	for _, name := range []string{"id", "type", "aliases"} {
		switch f, ok := n.fields[name]; {
		case !ok:
			missing = append(missing, name)
		case name != "aliases" && f.value() == "":
			problems = append(problems, Problem{BadFrontmatter, n.Path, f.line, name + " needs exactly one value"})
		}
	}
	if len(missing) > 0 {
		problems = append(problems, Problem{NoFrontmatter, n.Path, 1, "no " + strings.Join(missing, ", ")})
	}
	if want, status := statusByPlace(n.Path), n.fields["status"]; want != "" && !strings.EqualFold(status.value(), want) {
		// Only the workstream itself must have one, not the notes in its folder.
		if status.line > 0 || strings.Count(bare(n.Path), "/") == 2 {
			problems = append(problems, Problem{WrongStatus, n.Path, max(status.line, 1), fmt.Sprintf("status is %q, but its folder says %q", status.value(), want)})
		}
	}
	return problems
}

// statusByPlace returns the status of a workstream at p, or "" if it is none.
func statusByPlace(p string) string {
	for _, status := range []string{"active", "completed", "someday"} {
		if strings.HasPrefix(p, "workstreams/"+status+"/") {
			return status
		}
	}
	return ""
}
