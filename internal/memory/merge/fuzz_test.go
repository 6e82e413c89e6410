package merge_test

import (
	"testing"

	"github.com/sandbox/sandbox/internal/memory/merge"
	"github.com/sandbox/sandbox/internal/memory/text"
)

func FuzzText(f *testing.F) {
	f.Add([]byte("---\nid: a\n---\none\ntwo\n"), []byte("---\nid: b\n---\none\none\n"), []byte("\xef\xbb\xbfone\r\nthree"))
	f.Fuzz(func(t *testing.T, base, ours, theirs []byte) {
		merge.Text(base, ours, theirs, true)
		want, _ := text.Decode(theirs)
		merged, _ := merge.Text(base, base, theirs, false)
		if got, _ := text.Decode(merged); got != want {
			t.Fatalf("only one side has changed, to %q, and the merge is %q", want, got)
		}
	})
}
