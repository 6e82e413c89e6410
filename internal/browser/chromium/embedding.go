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

// embedding is the origins of a frame with a process of its own, and of what is around it.
type embedding struct{ outer, inner string }

// moveTo is called with Browser.mu held. A transition can carry pixels to the next page of an origin.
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

// hasFramedSecret reports whether a host of some secret has been in a page that is not one.
func (b *Browser) hasFramedSecret(tab *target) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(tab.embeddings) >= maxEmbeddings || slices.ContainsFunc(tab.embeddings, func(e embedding) bool {
		return slices.ContainsFunc(b.guarded, func(hosts Hosts) bool { return hosts.have(e.inner) && !hosts.have(e.outer) })
	})
}

// framesValue reports whether a frame of another origin has a value now, shown or not.
// It is for cookies, of which nearly every frame has some that it never shows.
func (d *document) framesValue() bool { return slices.ContainsFunc(d.foreign, (*document).hasValue) }

func (d *document) hasValue() bool {
	for i := range d.nodes {
		if n := &d.nodes[i]; n.masked && !n.isPassword() || n.content != nil && n.content.target == d.target && n.content.hasValue() {
			return true
		}
	}
	return d.framesValue()
}
