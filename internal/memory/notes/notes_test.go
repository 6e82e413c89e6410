package notes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func indexOf(files map[string]string) *Index {
	var parsed []*Note
	for p, content := range files {
		if isNote(p) {
			parsed = append(parsed, parse(p, []byte(content)))
		}
	}
	return newIndex(slices.Collect(maps.Keys(files)), parsed)
}

func TestFindLinks(t *testing.T) {
	for source, want := range map[string]string{
		`[[a]] [[b.md]] [[c/d]] [[e|label]] [[f\|label]] [[g#h]] [[i#^block]] [[#here]]`: "a,b.md,c/d,e,f,g,i",
		"![[p.png|100]] [[ app v1.2 notes ]] [[[x]]] [[open":                             "p.png,app v1.2 notes,x",
		"`[[a]]` ``b ` [[c]]`` \\[[d]] ` [[e]]":                                          "e",
		"````\n```\n[[a]]\n````\n[[b]]\n~~~\n[[c]]":                                      "b",
		"> ```\n> [[a]]\n> ```\n- ```sh\n  [[ -f x ]]\n  ```\n[[b]]":                     "b",
		"text\n\n    [[code]]\n\n- item\n\n    [[a]]\n\ntext\n    [[b]]":                 "a,b",
		"[a](a%20b.md#h) [c](<c d.md> \"t\") [e](e(1).md) [w](https://x/y.md) [h](#h)":   "a b.md,c d.md,e(1).md",
		"[a]: a.md 'title'\n[^1]: b.md\n[todo]: e.g. this is prose":                      "a.md",
		"---\nrelated: \"[[a]]\"\n---\n":                                                 "a",
	} {
		var got []string
		for _, l := range parse("n.md", []byte(source)).links {
			got = append(got, l.target)
		}
		if strings.Join(got, ",") != want {
			t.Errorf("%q has the links %q, want %s", source, got, want)
		}
	}
}

func TestFrontmatter(t *testing.T) {
	for source, want := range map[string]string{
		"---\nid: 007\naliases: [a, \"b c\"]\n---\n":     "007 [a b c] 0",
		"\ufeff---\r\naliases:\r\n  - a\r\n---\r\n":      "n [a] 0",
		"---\naliases: one name\n...\n":                  "n [one name] 0",
		"---\naliases:\nid: ~\n---\n":                    "n [] 0",
		"---\nid: x\nabout: a: b\naliases:\n- y\n---\n":  "x [y] 3",
		"---\nid: x\nid: y\n---\n":                       "y [] 3",
		"---\nid: x\n":                                   "n [] 1",
		"---\nA rule, not frontmatter\n---\n":            "n [] 2",
		"---\na: &a [*a]\nid: x\naliases: *a\n---\nbody": "x [] 0",
	} {
		n, flawAt := parse("n.md", []byte(source)), 0
		if n.syntaxError != nil {
			flawAt = n.syntaxError.Line
		}
		if got := fmt.Sprint(n.ID, " ", n.Aliases, " ", flawAt); got != want {
			t.Errorf("%q reads as %s, want %s", source, got, want)
		}
	}
}

func TestFind(t *testing.T) {
	x := indexOf(map[string]string{
		"Cafe\u0301.MD": "", "a/b/_index.md": "", "go.md": "", "x/Go.md": "", "p.png": "", "p.png.md": "",
		"a/n.md": "---\nid: other\naliases: [go, nick]\n---\n", "x/a/n.md": "", "go.conflict-0123abcd.md": "---\naliases: nick\n---\n",
	})
	for name, want := range map[string]string{
		"café": "Cafe\u0301.MD", "B": "a/b/_index.md", "b/_index": "a/b/_index.md", "Go": "x/Go.md", "go": "go.md", "GO": "",
		"other": "a/n.md", "[[nick|x]]": "a/n.md", "a/n": "a/n.md", "x/a/n.md": "x/a/n.md", "n": "", "p.png": "p.png", "": "", "../go": "",
	} {
		if got, _ := x.Find(name); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
}

func TestFoldsByAge(t *testing.T) {
	now := time.Date(2027, 1, 20, 12, 30, 0, 0, time.UTC)
	for from, want := range map[string]string{
		"raw/2027-01-19T13-events": "", "raw/2027-01-19T1015-deploy": "hourly/2027-01-19T10", "raw/2027-01-18": "",
		"hourly/2027-01-14T00": "", "hourly/2027-01-12T23": "daily/2027-01-12", "raw/2026-12-01": "weekly/2026-W49",
		"weekly/2026-W01": "monthly/2026-01", "weekly/2026-W14": "monthly/2026-04", "monthly/2020-01": "",
	} {
		got := ""
		if folds, _ := indexOf(map[string]string{"timeline/" + from + ".md": "x"}).Folds(now); len(folds) > 0 {
			got = strings.TrimPrefix(linkPath(folds[0].Into), "timeline/")
		}
		if got != want {
			t.Errorf("%s goes to %q, want %q", from, got, want)
		}
	}
}
