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
	shortestCookie       = 20
	shortestHiddenCookie = 12 // one that not even the page's scripts may read
	maxCookies           = 4096
	maxCookie            = 4096
)

// censor makes a page's text fit to be shown. It cleans, then masks, then cuts:
// in another order a value could be put together after the mask, or pass it in part.
type censor struct{ redact.PageSet }

// censor hides the secrets and the cookies. Once ctx has ended it hides all, which is quick.
func (b *Browser) censor(ctx context.Context) (censor, error) {
	jar, err := devtools.GetCookies.Call(ctx, b.root, devtools.None{})
	values := slices.AppendSeq(b.keepCookies(jar.Cookies), maps.Keys(b.cookies))
	return censor{b.secrets.With(values).Until(ctx.Done())}, err
}

// keepCookies returns the values to hide. It also keeps them, since a cookie that was
// deleted may still be good. None makes room for another, or a page could push it out.
func (b *Browser) keepCookies(jar []devtools.Cookie) (values []string) {
	for _, c := range jar[:min(len(jar), maxCookies)] {
		if size := len(c.Value); size <= maxCookie && (size >= shortestCookie || c.HTTPOnly && size >= shortestHiddenCookie) {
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

// Mask is for a text that may quote a page, such as an error's.
func (b *Browser) Mask(text string) string {
	return censor{b.secrets.With(slices.Collect(maps.Keys(b.cookies)))}.line(text, maxURL)
}

// clean leaves nothing that could steer a terminal, and no white space but spaces and line ends.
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

func (c censor) line(text string, most int) string {
	text = oneLine(c.Text(clean(text)))
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// url gives only the scheme of one that is not a page's, since it may hold anything.
func (c censor) url(address string) string {
	if scheme, _, _ := strings.Cut(address, ":"); origin(address) == "" && address != blank {
		return c.line(scheme, 20) + ":…"
	}
	return c.line(address, 2000)
}

// drawnAttributes are those that Chromium itself may put on the screen.
var drawnAttributes = []string{"alt", "label", "placeholder"}

// conceal masks the texts and the fields of d and its frames, and marks the nodes that it changes.
func (b *Browser) conceal(d *document, c censor) {
	// What is drawn is masked as one text, since a value may be spread over many nodes.
	var drawn, values, sources []*string
	owners := map[*string]*node{}
	for i := range d.nodes {
		n := &d.nodes[i]
		if b.fields[d.key(n)] && n.value != "" {
			n.value, n.masked = redact.Mark, true // whatever the page has made of it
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
			b.conceal(n.content, c)
		}
	}
	for _, frame := range d.foreign {
		b.conceal(frame, c)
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
