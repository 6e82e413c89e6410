package chromium

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

// A page's process may be taken over, and then sends snapshots whose indices lead anywhere.
func TestAnySnapshotGivesCleanText(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	words := []string{"f", "g", "#text", "visible", "visible", "visible", "block", "pointer", "input", "select", "option", "iframe",
		"label", "pre", "a", "href", "id", "for", "type", "aria-labelledby", "alt", "img", "\x1b[2J\u202e", "hun\x00ter2", ""}
	indices := func(count, below int) (list []int) {
		for range count {
			list = append(list, random.IntN(below+2)-1)
		}
		return list
	}
	const nodes = 30
	sparse := func() devtools.Sparse {
		return devtools.Sparse{Index: indices(9, nodes), Value: indices(8, len(words))}
	}
	written := 0
	for range 3000 {
		snapshot := devtools.Snapshot{Strings: words, Documents: make([]devtools.Document, 2)}
		for i := range snapshot.Documents {
			d := &snapshot.Documents[i]
			d.FrameID, d.ScrollOffsetY = i, 1e300
			d.Nodes.NodeName, d.Nodes.NodeValue, d.Nodes.BackendNodeID = indices(nodes, len(words)), indices(nodes-1, len(words)), indices(nodes, nodes)
			d.Nodes.InputValue, d.Nodes.IsClickable = sparse(), sparse()
			d.Nodes.ContentDocumentIndex = devtools.Sparse{Index: indices(9, nodes), Value: indices(9, 2)}
			d.Layout.NodeIndex, d.Layout.Text = indices(2*nodes, nodes), indices(nodes/2, len(words))
			for j := range nodes {
				d.Nodes.ParentIndex = append(d.Nodes.ParentIndex, indices(1, j)...)
				d.Nodes.Attributes = append(d.Nodes.Attributes, indices(random.IntN(8), len(words)))
				d.Layout.Styles = append(d.Layout.Styles, []int{random.IntN(len(words)), 3, 7}[:2+random.IntN(2)])
			}
		}
		b := &Browser{}
		b.Hide(spec.Secret{Value: "hunter2"})
		frames := map[devtools.ID]devtools.Frame{"f": {ID: "f", URL: "https://a.test/"}, "g": {ID: "g", URL: "about:srcdoc"}}
		d := (&capture{Browser: b}).document(&target{}, snapshot, 0, frames, map[int]*node{})
		b.maskDocument(d, censor{b.secrets})
		d.boxes()
		text := b.render(d, censor{b.secrets})
		isUnsafe := func(r rune) bool { return r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) }
		if !utf8.ValidString(text) || strings.ContainsFunc(text, isUnsafe) || strings.Contains(text, "hunter2") {
			t.Fatalf("%q", text)
		}
		written += strings.Count(text, "[masked]")
	}
	expect.Equal(t, written > 100, true)
}

func TestPlainHTTPIsPrivateOnlyOnTheHostsLoopback(t *testing.T) {
	for site, want := range map[string]bool{
		"https://a.test": true, "http://host.sandbox.internal:3000": true, "http://a.test:443": false, "http://localhost": false, "": false,
	} {
		_, isPrivate := hostOf(site)
		expect.Equal(t, isPrivate, want)
	}
}
