package filetree

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Scope is some paths, each with all that is below it. They are sorted, and have no final "/".
type Scope []string

// NewScope returns nil for no paths.
func NewScope(paths []string) (s Scope) {
	for _, p := range paths {
		s = append(s, strings.TrimSuffix(p, "/"))
	}
	slices.Sort(s)
	return slices.Compact(s)
}

func HiddenScope(hidden []hide.Path) Scope {
	paths := make([]string, len(hidden))
	for i, h := range hidden {
		paths[i] = h.Path
	}
	return NewScope(paths)
}

// Covers reports whether p is one of the paths, or lies below one.
func (s Scope) Covers(p string) bool {
	for end := len(p); end > 0 && len(s) > 0; end = strings.LastIndexByte(p[:end], '/') {
		if HasPath(s, p[:end]) {
			return true
		}
	}
	return false
}

// HasBelow reports whether one of the paths lies below dir.
func (s Scope) HasBelow(dir string) bool { return len(below(s, dir)) > 0 }

func HasPath(sorted []string, path string) bool {
	_, ok := slices.BinarySearch(sorted, path)
	return ok
}

// below returns the part of a sorted list that is inside dir.
func below(sorted []string, dir string) []string {
	first, _ := slices.BinarySearch(sorted, dir+"/")
	end, _ := slices.BinarySearch(sorted, dir+string('/'+1))
	return sorted[first:end]
}
