// Package suggest finds the name that a user probably meant to type.
package suggest

import (
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared bounds the work for a name that a guest has chosen.
const maxCompared = 128

// Nearest returns the known name that the fewest edits lead to, whatever the
// case, and the count of those edits. Among equals, the first wins.
func Nearest(typed string, known []string) (name string, edits int) {
	typed, edits = strings.ToLower(typed[:min(len(typed), maxCompared)]), math.MaxInt
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(typed, strings.ToLower(candidate)); d < edits {
			name, edits = candidate, d
		}
	}
	return name, edits
}

// Likely returns the known name that typed is a slip for, or "" if none is close.
// A slip is up to two edits that leave some of the name, or its first letters.
func Likely(typed string, known []string) string {
	name, edits := Nearest(typed, known)
	if edits <= min(2, len(typed)-1, len(name)-1) {
		return name
	}
	for _, candidate := range known {
		if len(typed) >= 2 && strings.HasPrefix(strings.ToLower(candidate), strings.ToLower(typed)) {
			return candidate
		}
	}
	return ""
}
