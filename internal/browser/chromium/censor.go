package chromium

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/redact"
)

// Shorter cookies are settings such as "en-GB", which pages also have as words.
const (
	minCookie         = 20
	minHTTPOnlyCookie = 12 // a cookie that the page's scripts cannot read
	maxCookies        = 4096
	maxCookie         = 4096
)

// censor makes a page's text safe to show. It cleans, then masks, then truncates. In any other
// order, cleaning could reassemble a value after the mask, or truncation could let part of one
// through.
type censor struct{ redact.PageSet }

// censor returns a censor for the secrets and the cookies. Once ctx has ended it hides all text,
// which is quick.
func (b *Browser) censor(ctx context.Context) (censor, error) {
	jar, err := devtools.GetCookies.Call(ctx, b.root, devtools.None{})
	values := slices.AppendSeq(b.keepCookies(jar.Cookies), maps.Keys(b.cookies))
	return censor{b.secrets.With(values).Until(ctx.Done())}, err
}

// keepCookies returns the cookie values to hide. It also remembers them, since a deleted cookie
// may still be valid. No remembered value is evicted, or a page could force one out by setting
// many cookies.
func (b *Browser) keepCookies(jar []devtools.Cookie) (values []string) {
	for _, c := range jar[:min(len(jar), maxCookies)] {
		if size := len(c.Value); size <= maxCookie && (size >= minCookie || c.HTTPOnly && size >= minHTTPOnlyCookie) {
			values = append(values, c.Value)
		}
	}
	for _, value := range values {
		if len(b.cookies) < maxCookies {
			b.cookies[value] = true
		}
	}
	return values
}

// Mask hides secrets and cookies in a text that may quote a page, such as an error message.
func (b *Browser) Mask(text string) string {
	return censor{b.secrets.With(slices.Collect(maps.Keys(b.cookies)))}.line(text, maxURL)
}

// clean removes characters that could control a terminal, and turns all white space but newlines into spaces.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func (c censor) line(text string, limit int) string {
	text = oneLine(c.Text(clean(text)))
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// url masks an address. Of one that is not http or https it gives only the scheme, since the rest
// may hold anything.
func (c censor) url(address string) string {
	if scheme, _, _ := strings.Cut(address, ":"); origin(address) == "" && address != blank {
		return c.line(scheme, 20) + ":…"
	}
	return c.line(address, 2000)
}

// drawnAttributes are the attributes that Chromium itself may draw on the screen.
var drawnAttributes = []string{"alt", "label", "placeholder"}

// maskDocument masks the texts and the fields of d and its frames, and marks the nodes that it changes.
func (b *Browser) maskDocument(d *document, c censor) {
	// What is drawn is masked as one text, since a value may be spread over many nodes.
	var drawn, values, sources []*string
	owners := map[*string]*node{}
	for i := range d.nodes {
		n := &d.nodes[i]
		if b.fields[d.key(n)] && n.value != "" {
			n.value, n.masked = redact.Mark, true // even if the page has changed the value
		}
		add := func(list *[]*string, text *string) {
			if *text != "" {
				*list, owners[text] = append(*list, text), n
			}
		}
		add(&drawn, &n.text)
		add(&sources, &n.source)
		if n.shown {
			add(&values, &n.value)
		} else if value := clean(n.value); n.get("type") != "hidden" && value != "" && c.Text(value) != value {
			n.masked = true
		}
		for _, name := range drawnAttributes {
			if text := clean(n.get(name)); text != "" && c.Text(text) != text {
				n.masked = true
			}
		}
		if n.content != nil && n.content.target == d.target {
			b.maskDocument(n.content, c)
		}
	}
	for _, frame := range d.foreign {
		b.maskDocument(frame, c)
	}
	for _, list := range [][]*string{drawn, values, sources} {
		pieces := make([]string, len(list))
		for i, text := range list {
			pieces[i] = clean(*text)
		}
		for i, piece := range c.Pieces(pieces) {
			n := owners[list[i]]
			*list[i], n.masked = piece, n.masked || piece != pieces[i]
		}
	}
}
