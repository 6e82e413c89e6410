package chromium

import (
	"errors"
	"slices"

	"github.com/sandbox/sandbox/internal/hint"
)

// A page cannot read a frame of another origin, but it can have the frame's pixels
// drawn anywhere: by a reflection, a filter, or a view transition that outlasts the
// frame. No box covers that, so there is no screenshot of such a page.

const maxEmbeddings = 1024

var errEmbedded = hint.With(errors.New("the page has or had a frame of another host that may show a secret, and could draw that anywhere"),
	"read it as text, or open the frame's own page")

// embedding records the origin of an out-of-process frame (inner) and of its parent (outer).
type embedding struct{ outer, inner string }

// moveTo records that t has navigated to site. Embeddings are kept within one origin, since a view
// transition can carry pixels to its next page. The caller holds Browser.mu.
func (t *target) moveTo(site string) {
	if t.parent != nil {
		tab, e := t.tab(), embedding{t.parent.origin, site}
		if len(tab.embeddings) < maxEmbeddings && !slices.Contains(tab.embeddings, e) {
			tab.embeddings = append(tab.embeddings, e)
		}
	} else if site != t.origin {
		t.embeddings = nil
	}
	t.origin = site
}

func (b *Browser) originOf(t *target) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return t.origin
}

// hasFramedSecret reports whether a host of some secret has been framed by a page that is not a
// host of that secret.
func (b *Browser) hasFramedSecret(tab *target) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(tab.embeddings) >= maxEmbeddings || slices.ContainsFunc(tab.embeddings, func(e embedding) bool {
		return slices.ContainsFunc(b.hiddenHosts, func(hosts Hosts) bool { return hosts.include(e.inner) && !hosts.include(e.outer) })
	})
}

// foreignFrameHasValue reports whether a cross-origin frame contains a masked value now, visible
// or not. It is the check for cookies, where the host alone will not do: nearly every frame has
// cookies that it never shows.
func (d *document) foreignFrameHasValue() bool {
	return slices.ContainsFunc(d.foreign, (*document).hasValue)
}

func (d *document) hasValue() bool {
	for i := range d.nodes {
		if n := &d.nodes[i]; n.masked && !n.isPassword() || n.content != nil && n.content.target == d.target && n.content.hasValue() {
			return true
		}
	}
	return d.foreignFrameHasValue()
}
