package merge

import (
	"strings"

	"github.com/sandbox/sandbox/internal/linediff"
)

// Subtract returns text without the lines that it shares with other, except those that
// it also shares with one of keep. Lines are matched by a diff that ignores the white
// space around them.
func Subtract(text, other []byte, keep ...[]byte) (rest []byte) {
	trimmed := func(data []byte) (keys []string) {
		for line := range strings.Lines(string(data)) {
			keys = append(keys, strings.TrimSpace(line))
		}
		return keys
	}
	keys := trimmed(text)
	inOther := linediff.Match(keys, trimmed(other))
	for _, kept := range keep {
		for i, at := range linediff.Match(keys, trimmed(kept)) {
			if at >= 0 {
				inOther[i] = -1
			}
		}
	}
	for i, line := range lines(string(text)) {
		if inOther[i] < 0 {
			rest = append(rest, line...)
		}
	}
	return rest
}
