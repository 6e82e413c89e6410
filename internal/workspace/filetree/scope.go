package filetree

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Scope is a sorted set of paths, each including everything below it. No path ends in "/".
type Scope []string

// NewScope returns the Scope of paths, or nil if there are none.
func NewScope(paths []string) (s Scope) {
	for _, p := range paths {
		s = append(s, strings.TrimSuffix(p, "/"))
	}
	slices.Sort(s)
	return slices.Compact(s)
}

// HiddenScope returns the Scope of the hidden paths.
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

// HasPath reports whether a sorted list contains path.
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
