package merge

import (
	"testing"

	"github.com/sandbox/sandbox/internal/text"
)

func FuzzUndo(f *testing.F) {
	f.Add([]byte("a\n\nb\n- 2026-03-04T05:06:07Z [[x]]\n  y\n"), []byte("a\n"), []byte("a\r\n\nc\n\nb\n- 2026-03-04T05:06:07Z [[z]]\n"))
	f.Fuzz(func(t *testing.T, after, before, now []byte) {
		for _, kind := range []Kind{Other, Note, Log} {
			undoText(after, before, now, kind)
			undoText(after, nil, now, kind)
			undone, sure := undoText(after, append([]byte{}, before...), after, kind)
			if sure && text.Read(undone) != text.Read(before) {
				t.Fatalf("nothing has changed since, and undoing gives %q instead of %q", undone, before)
			}
		}
	})
}
