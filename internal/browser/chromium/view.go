package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/hint"
)

// partSize is about how many bytes of a page's text one View has.
const partSize = 16 << 10

// View is what the agent sees of the current tab. Scripts depend on its JSON.
type View struct {
	Tab   int    `json:"tab"`
	Tabs  int    `json:"tabs"`
	URL   string `json:"url"`
	Title string `json:"title"`
	// Notes say what has happened since the last View, such as a dialog.
	Notes []string `json:"notes"`
	// Text is part number Part of the page's Parts, counting from 1.
	Text  string `json:"text"`
	Part  int    `json:"part"`
	Parts int    `json:"parts"`
}

// maskedPage returns the current tab's documents with all secrets and cookies masked.
func (b *Browser) maskedPage(ctx context.Context) (d *document, c censor, err error) {
	for range 5 {
		var t *target
		if t, err = b.tab(ctx); err != nil {
			return nil, c, err
		}
		d, err = (&capture{Browser: b}).target(ctx, t)
		if _, refused := errors.AsType[*devtools.Refusal](err); !refused && !errors.Is(err, errChanging) && !errors.Is(err, devtools.ErrDetached) {
			err = b.stopLoadingIfExpired(ctx, t, err)
			break
		}
		_ = pause(ctx)
	}
	if err == nil {
		// Read the cookies after the page, so that the page cannot show one that the censor lacks.
		c, err = b.censor(ctx)
	}
	if err == nil {
		b.maskDocument(d, c)
		err = context.Cause(ctx)
	}
	return d, c, err
}

// Read returns a part of the page as text, in which each element that can be used has a number.
func (b *Browser) Read(ctx context.Context, part int) (View, error) {
	d, c, err := b.maskedPage(ctx)
	if err != nil {
		return View{}, err
	}
	parts := split(b.render(d, c))
	if ctx.Err() != nil {
		return View{}, context.Cause(ctx)
	}
	if part < 1 || part > len(parts) {
		return View{}, hint.With(fmt.Errorf("the page has no part %d", part), "its parts are 1 to %d", len(parts))
	}
	v := b.view(d, c)
	v.Text, v.Part, v.Parts = parts[part-1], part, len(parts)
	return v, context.Cause(ctx)
}

func (b *Browser) view(d *document, c censor) View {
	b.mu.Lock()
	defer b.mu.Unlock()
	address := cmp.Or(d.frame.UnreachableURL, d.frame.URL+d.frame.URLFragment)
	v := View{Tab: d.target.number, Tabs: len(b.tabs), URL: c.url(address), Title: c.line(d.title, 200), Notes: []string{}}
	for _, note := range b.notes {
		v.Notes = append(v.Notes, c.line(note, 1000))
	}
	if b.notes = nil; !isShowable(d.frame, true) {
		v.Notes = append(v.Notes, whyNotShown(d.frame).Error())
	}
	return v
}

func whyNotShown(frame devtools.Frame) error {
	if frame.UnreachableURL != "" {
		return ErrUnreachable
	}
	return errors.New("this tab has no http or https page, so it is not shown")
}

// split cuts text into parts, between lines where it can.
func split(text string) (parts []string) {
	for len(text) > partSize {
		end := strings.LastIndexByte(text[:partSize], '\n') + 1
		if end < partSize/2 {
			for end = partSize; !utf8.RuneStart(text[end]); {
				end--
			}
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
	return append(parts, text)
}

// Wait returns once the page contains text or, if gone is set, no longer contains it. It searches
// the masked text, so as not to reveal whether a guess is part of a value.
func (b *Browser) Wait(ctx context.Context, text string, gone bool) error {
	for {
		d, c, err := b.maskedPage(ctx)
		if err != nil {
			return err
		}
		if strings.Contains(oneLine(b.render(d, c)), oneLine(text)) != gone {
			return context.Cause(ctx)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}
