package notes

import (
	"strings"
	"testing"
)

func FuzzNote(f *testing.F) {
	f.Add([]byte("---\nid: 'a'\ntype: fact\naliases: [b, c]\n---\n[[b#h|label]] [text](../c.md) `[[code]]`\n```\n[[d]]\n```\n"))
	f.Add([]byte("---\nid: [\naliases:\n - x\n---\n- [a](<b c.md> \"title\")"))
	f.Fuzz(func(t *testing.T, data []byte) {
		n := parse("facts/a.md", data)
		if n.ID == "" || !strings.HasSuffix(n.Text, n.Body()) {
			t.Fatalf("id %q, body %q", n.ID, n.Body())
		}
		// A move rewrites these ranges.
		end := 0
		for _, l := range n.links {
			if l.start < end || l.end < l.start || l.end > len(n.source) || l.line != 1+strings.Count(n.source[:l.start], "\n") {
				t.Fatalf("%+v is out of place", l)
			}
			end = l.end
		}
		if moved := n.setField(n.source, "id", "b"); strings.Count(moved, "\n") != strings.Count(n.Text, "\n") {
			t.Fatalf("a new id made %q", moved)
		}
	})
}
