package merge

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/linediff"
)

// unite combines the lines that two sides add at one place. A common prefix appears
// once, and so does an event that both sides have.
func unite(ours, theirs version) []string {
	switch {
	case isSubsequence(ours.keys, theirs.keys):
		return theirs.lines
	case isSubsequence(theirs.keys, ours.keys):
		return ours.lines
	}
	shared := sharedStart(ours.keys, theirs.keys)
	first, second := theirs.part(span{shared, len(theirs.keys)}), ours.part(span{shared, len(ours.keys)})
	if placementRank(second.keys) < placementRank(first.keys) {
		first, second = second, first
	}
	known := first.events()
	rest := second.without(func(entry string) bool { return known[entry] })
	return slices.Concat(theirs.lines[:shared], first.lines, rest)
}

func isSubsequence(part, whole []string) bool {
	for _, line := range whole {
		if len(part) > 0 && part[0] == line {
			part = part[1:]
		}
	}
	return len(part) == 0
}

// sharedStart returns how many leading lines can be written once for both sides. Each side
// keeps its own copy of a blank line before a paragraph, of the start of a code block, and
// of the first line of a multi-line item. Neither a nor b may be a prefix of the other.
func sharedStart(a, b []string) int {
	shared, inCode := 0, false
	for i, line := range a[:linediff.CommonPrefix(a, b)] {
		inCode = inCode != isFence(line)
		if !inCode && !isBlank(line) && (!isItem(line) && !isIndented(line) || !isIndented(a[i+1]) && !isIndented(b[i+1])) {
			shared = i + 1
		}
	}
	return shared
}

// placementRank orders added lines so that they stay next to what they continue: the rest of
// the item above comes first, then more items of its list, then a new paragraph or section.
func placementRank(added []string) int {
	switch opensSection := slices.ContainsFunc(added, isHeading); {
	case isIndented(added[0]):
		return 0
	case isHeading(added[0]), isBlank(added[0]) && opensSection:
		return 4
	case opensSection:
		return 3
	case isBlank(added[0]):
		return 2
	default:
		return 1
	}
}

// onlyListsDiffer reports whether two notes that were created independently can be
// combined. Differing prose describes one subject in two ways, so a person must choose.
func onlyListsDiffer(a, b version) bool {
	shared := linediff.CommonPrefix(a.keys, b.keys)
	return !slices.ContainsFunc(slices.Concat(a.keys[shared:], b.keys[shared:]), func(line string) bool {
		return !isItem(line) && !isIndented(line) && !isBlank(line)
	})
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func isIndented(line string) bool { return !isBlank(line) && (line[0] == ' ' || line[0] == '\t') }

func isHeading(line string) bool {
	return strings.HasPrefix(line, "#") && strings.HasPrefix(strings.TrimLeft(line, "#"), " ")
}

func isFence(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~")
}

// isItem reports whether a line starts an item of a list, or is a row of a table.
func isItem(line string) bool {
	marker, _, _ := strings.Cut(line, " ")
	if rest := strings.TrimLeft(marker, "0123456789"); rest != marker {
		return rest == "." || rest == ")"
	}
	return marker == "-" || marker == "*" || marker == "+" || strings.HasPrefix(marker, "|")
}
