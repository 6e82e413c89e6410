package workspace

import (
	"slices"
	"strings"
)

// scope is some paths, each with all that is below it. They are sorted, and have no final "/".
type scope []string

// newScope returns nil for no paths.
func newScope(paths []string) (s scope) {
	for _, p := range paths {
		s = append(s, strings.TrimSuffix(p, "/"))
	}
	slices.Sort(s)
	return slices.Compact(s)
}

func hiddenScope(hidden []Hidden) scope {
	paths := make([]string, len(hidden))
	for i, h := range hidden {
		paths[i] = h.Path
	}
	return newScope(paths)
}

// covers reports whether p is one of the paths, or lies below one.
func (s scope) covers(p string) bool {
	for end := len(p); end > 0 && len(s) > 0; end = strings.LastIndexByte(p[:end], '/') {
		if has(s, p[:end]) {
			return true
		}
	}
	return false
}

// leadsThrough reports whether one of the paths lies below dir.
func (s scope) leadsThrough(dir string) bool { return len(below(s, dir)) > 0 }

func has(sorted []string, path string) bool {
	_, ok := slices.BinarySearch(sorted, path)
	return ok
}

// below returns the part of a sorted list that is inside dir.
func below(sorted []string, dir string) []string {
	first, _ := slices.BinarySearch(sorted, dir+"/")
	end, _ := slices.BinarySearch(sorted, dir+string('/'+1))
	return sorted[first:end]
}
