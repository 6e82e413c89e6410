package merge_test

import (
	"testing"

	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/text"
)

func FuzzText(f *testing.F) {
	f.Add([]byte("---\nid: a\n---\none\ntwo\n"), []byte("---\nid: b\n---\none\none\n"), []byte("\xef\xbb\xbfone\r\nthree"))
	f.Fuzz(func(t *testing.T, base, ours, theirs []byte) {
		merge.Text(base, ours, theirs, merge.Log)
		merge.Text(base, ours, theirs, merge.Note)
		want, _ := text.Decode(theirs)
		merged, _ := merge.Text(base, base, theirs, merge.Note)
		if got, _ := text.Decode(merged); got != want {
			t.Fatalf("only one side has changed, to %q, and the merge is %q", want, got)
		}
	})
}

func FuzzBytes(f *testing.F) {
	f.Add([]byte("a\n}\n}\nb"), []byte("}\na\r\n}\n"), []byte("b\n}\n"))
	f.Fuzz(func(t *testing.T, base, ours, theirs []byte) {
		merged, clean := merge.Bytes(base, ours, theirs)
		if swapped, alsoClean := merge.Bytes(base, theirs, ours); clean != alsoClean || clean && string(merged) != string(swapped) {
			t.Fatalf("the merge is %q, but %q with the sides swapped", merged, swapped)
		}
		if merged, clean = merge.Bytes(base, ours, base); clean && string(merged) != string(ours) {
			t.Fatalf("only one side has changed, to %q, and the merge is %q", ours, merged)
		}
	})
}
