package merge_test

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/merge"
)

func TestWithout(t *testing.T) {
	text := func(words string) []byte { return []byte(strings.Join(append(strings.Fields(words), ""), "\n")) }
	for name, c := range map[string][4]string{
		"both append":       {"a", "a mine", "a mine theirs", "a theirs"},
		"a line in between": {"a z", "a b c z", "a b x c z", "a x z"},
		"a deletion":        {"a b c", "a c", "a x c", "a b x c"},
		"a replacement":     {"a b c", "a B c", "A B c", "A b c"},
		"one is rewritten":  {"a b c d e", "a B c D e", "a BB c D e", "a BB c d e"},
		"it never had them": {"a b c", "a c d", "a b c x", "a b c x"},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, string(merge.Without(text(c[0]), text(c[1]), text(c[2]))), string(text(c[3])))
		})
	}
}

func FuzzWithout(f *testing.F) {
	f.Add([]byte("a\nb\nc"), []byte("a\nc\nd\n"))
	f.Fuzz(func(t *testing.T, before, after []byte) {
		expect.Equal(t, string(merge.Without(before, before, after)), string(after))
		merge.Without(before, after, after)
		merge.Without(before, after, before)
	})
}
