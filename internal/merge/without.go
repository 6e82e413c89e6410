package merge

import (
	"slices"

	"github.com/sandbox/sandbox/internal/linediff"
)

// Without reverts the change from before to after in text, hunk by hunk. Unlike a
// merge, it tolerates edits that are only adjacent to a hunk. A hunk is not reverted
// if text has deleted or rewritten one of its lines.
func Without(before, after, text []byte) []byte {
	old, changed, now := lines(string(before)), lines(string(after)), lines(string(text))
	inNow, oldInNow := linediff.Match(changed, now), linediff.Match(old, now)
	dropped, restored := make([]bool, len(now)), make([][]string, len(now)+1)
	for _, h := range hunks(span{0, len(old)}, span{0, len(changed)}, linediff.Match(old, changed)) {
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
			continue // no context is left to place the lines by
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
