package notes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/git"
)

// Kind is a sort of problem.
type Kind string

// The kinds of problem.
const (
	Conflict       Kind = "conflict"
	DuplicateID    Kind = "duplicate-id"
	SimilarName    Kind = "similar-name"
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
	checked := slices.DeleteFunc(slices.Clone(x.Notes), func(n *Note) bool { return isHarnessNote(n.Path) })
	for _, n := range checked {
		problems = append(problems, n.check()...)
	}
	problems = append(problems, checkNames(checked)...)
	for n, l := range x.links() {
		switch {
		case isHarnessNote(n.Path): // Claude Code is told to link to notes that it has yet to write
		case len(l.targets) > 1:
			message := fmt.Sprintf("%s could mean %s or %s", l, l.targets[0], l.targets[1])
			if more := len(l.targets) - 2; more > 0 {
				message += fmt.Sprintf(", or %d more", more)
			}
			problems = append(problems, Problem{AmbiguousLink, n.Path, l.line, message})
		case len(l.targets) == 0 && !x.leadsElsewhere(n.Path, l.link):
			problems = append(problems, Problem{BrokenLink, n.Path, l.line, fmt.Sprintf("%s leads nowhere", l)})
		}
	}
	order := []Kind{Conflict, DuplicateID, SimilarName, BadFrontmatter, WrongStatus, AmbiguousLink, BrokenLink, NoFrontmatter}
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind))
	})
	return problems
}

// checkNames finds duplicate ids, and ids or file names that differ only in style,
// which usually means two notes on one subject.
func checkNames(all []*Note) (problems []Problem) {
	type namedPath struct{ name, path string }
	byID, byStyle := map[string]string{}, map[string]namedPath{}
	for _, n := range all {
		line := max(n.fields["id"].line, 1)
		if other, taken := byID[nameKey(n.ID)]; taken {
			problems = append(problems, Problem{DuplicateID, n.Path, line, fmt.Sprintf("%q is also the id of %s", n.ID, other)})
			continue
		}
		byID[nameKey(n.ID)] = n.Path
		for _, name := range []string{n.ID, Name(n.Path)} {
			if other, taken := byStyle[unstyled(name)]; !taken {
				byStyle[unstyled(name)] = namedPath{name, n.Path}
			} else if other.path != n.Path && other.name != name {
				message := fmt.Sprintf("%q differs only in style from %q, in %s; join the notes, or rename one", name, other.name, other.path)
				problems = append(problems, Problem{SimilarName, n.Path, line, message})
				break
			}
		}
	}
	return problems
}

// unstyled makes trip-plan, Trip Plan, trip_plan and TripPlan equal, but not 1.23 and 12.3.
func unstyled(name string) string {
	parts := strings.FieldsFunc(nameKey(name), func(r rune) bool {
		return r == '_' || r == '.' || unicode.IsSpace(r) || unicode.Is(unicode.Dash, r)
	})
	var s strings.Builder
	for i, part := range parts {
		if i > 0 && unicode.IsDigit(rune(part[0])) && unicode.IsDigit(rune(parts[i-1][len(parts[i-1])-1])) {
			s.WriteByte('-')
		}
		s.WriteString(part)
	}
	return cmp.Or(s.String(), name)
}

// leadsElsewhere reports a Markdown link to a folder, or out of the vault.
func (x *Index) leadsElsewhere(from string, l link) bool {
	place := path.Join(path.Dir(from), l.target)
	return l.markdown && (place == "." || place == ".." || strings.HasPrefix(place, "../") || len(x.filesUnder(place)) > 0)
}

func (n *Note) check() []Problem {
	if n.syntaxError != nil {
		return []Problem{*n.syntaxError}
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
		if status.line > 0 || strings.Count(linkPath(n.Path), "/") == 2 {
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
