package merge

import "slices"

// Without returns text less the change that led from before to after, hunk by hunk.
// Unlike a merge, it minds no edit that is merely next to a hunk. A hunk of which
// text lacks a line, or has rewritten one, stays as text has it.
func Without(before, after, text []byte) []byte {
	old, changed, now := lines(string(before)), lines(string(after)), lines(string(text))
	inNow, oldInNow := matches(changed, now), matches(old, now)
	dropped, restored := make([]bool, len(now)), make([][]string, len(now)+1)
	for _, h := range hunks(span{0, len(old)}, span{0, len(changed)}, matches(old, changed)) {
		added := inNow[h.added.start:h.added.end]
		isThere := func(at int) bool { return at >= 0 }
		var at int
		switch {
		case slices.Contains(added, -1), slices.ContainsFunc(oldInNow[h.removed.start:h.removed.end], isThere) && h.isDeletion():
			continue
		case len(added) > 0:
			at = added[0]
		case h.added.start == 0:
			at = 0
		case isThere(inNow[h.added.start-1]):
			at = inNow[h.added.start-1] + 1
		case h.added.end < len(changed) && isThere(inNow[h.added.end]):
			at = inNow[h.added.end]
		default:
			continue // nothing says where its lines were
		}
		for _, line := range added {
			dropped[line] = true
		}
		restored[at] = append(restored[at], h.removed.of(old)...)
	}
	result := make([]byte, 0, len(text))
	add := func(line string) {
		if len(result) > 0 && result[len(result)-1] != '\n' { // it was the last line
			result = append(result, '\n')
		}
		result = append(result, line...)
	}
	for i := range restored {
		for _, line := range restored[i] {
			add(line)
		}
		if i < len(now) && !dropped[i] {
			add(now[i])
		}
	}
	return result
}
