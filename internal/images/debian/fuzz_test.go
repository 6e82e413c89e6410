package debian

import (
	"slices"
	"strings"
	"testing"
)

func FuzzIndex(f *testing.F) {
	f.Add([]byte("Package: a\nVersion: 1:2-3\nPriority: required\nDepends: b (>= 1) | c:any\nFilename: pool/a.deb\nSize: 1\nSHA256: 00\n\nPackage: d\nVersion: 1\nProvides: b (= 2), c\nFilename: pool/d.deb\nSize: 1\nSHA256: 00\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		index := ParseIndex(text)
		if packages, err := index.Resolve(index.Required()...); err == nil && len(packages) == 0 && len(index.Required()) > 0 {
			t.Fatalf("nothing provides %q", index.Required())
		}
	})
}

func FuzzSources(f *testing.F) {
	f.Add("deb [arch=amd64 signed-by=/key] http://mirror.example/debian trixie main # note\n")
	f.Add("Types: deb deb-src\nURIs: http://mirror.example/debian\nSuites: trixie\n main\n\nEnabled: no\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range slices.Concat(parseLines(text), parseParagraphs(text)) {
			for _, word := range slices.Concat(s.uris, s.suites, s.components) {
				if len(strings.Fields(word)) != 1 {
					t.Fatalf("%q is not one word", word)
				}
			}
		}
	})
}
