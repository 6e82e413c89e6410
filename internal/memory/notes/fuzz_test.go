package notes

import (
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/memory/words"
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

func FuzzRecall(f *testing.F) {
	f.Add("when did Ann say OPS-1 on 4 March?", []byte("---\naliases: [ann]\n---\n# 2026-03-04\n- 2026-03-04T05:06:07Z Ann: [a](ops-1.md)?\n  more\n```\n# x\n"))
	f.Add("東京 ㌔ İ", []byte("\u0301\n東京:\n\xff"))
	f.Fuzz(func(t *testing.T, typed string, data []byte) {
		q, n := parseQuestion(typed, thursday), parseText("timeline/a.md", data)
		seen := (&scanner{question: q, finder: words.NewFinder(q.terms)}).scan(n.Path, data)
		s := scorer{question: q, rarity: rarityOf([]noteStats{seen}, q), finder: words.NewFinder(q.terms)}
		read := s.read(n)
		for _, a := range read.answers {
			if math.IsNaN(a.score) || math.IsInf(a.score, 0) {
				t.Fatalf("line %d scores %v", a.number, a.score)
			}
		}
		q.withAliases([]*scoredNote{read})
		for _, h := range bestHits([]*scoredNote{read}, 0) {
			if h.Line < 1 || h.Line > 1+strings.Count(n.Text, "\n") || !utf8.ValidString(h.Text) {
				t.Fatalf("%+v is not in the note", h)
			}
		}
		for room := range 200 {
			if part, _ := n.brief(room, []int{2, 5}); len(part) > room {
				t.Fatalf("%q does not fit in %d bytes", part, room)
			}
		}
	})
}
