package chromium

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/hint"
)

// elementKey names a node of one document. A node's ID alone is not enough, since the next process reuses it.
type elementKey struct {
	loader devtools.ID
	node   int
}

func (d *document) key(n *node) elementKey { return elementKey{d.frame.LoaderID, n.id} }

type element struct {
	elementKey
	target *target
	frame  devtools.ID
	// site and name are shown to people, and have been masked.
	site, name string
}

// handle is an element as this package's scripts see it. It is valid only in its own document.
type handle struct {
	element
	number int
	object devtools.ID
}

const isInPlace script[devtools.None, bool] = `function () { return this.isConnected && this.ownerDocument === document; }`

const readAgain = "`tools browser read` gives the page as it is now"

func (b *Browser) element(number int) (element, error) {
	e, ok := b.elements[number]
	if !ok {
		return e, hint.With(fmt.Errorf("the page has no element %d", number), readAgain)
	}
	return e, nil
}

func (b *Browser) resolve(ctx context.Context, number int) (handle, error) {
	e, err := b.element(number)
	if err != nil {
		return handle{}, err
	}
	h := handle{element: e, number: number}
	switch isThere, err := h.find(ctx); {
	case ctx.Err() != nil || errors.Is(err, devtools.ErrClosed):
		return h, b.stopLoadingIfExpired(ctx, e.target, err)
	case !isThere:
		return h, hint.With(fmt.Errorf("element %d is no longer on the page", number), readAgain)
	}
	return h, b.Switch(ctx, e.target.tab().number)
}

func (h *handle) find(ctx context.Context) (bool, error) {
	where, err := isolatedWorld(ctx, h.target.Session, h.frame)
	if err != nil {
		return false, err
	}
	resolved, err := devtools.ResolveNode.Call(ctx, h.target.Session, devtools.Node{ID: h.node, Context: where.ID})
	if err != nil {
		return false, err
	}
	h.object = resolved.Object.ID
	tree, err := devtools.GetFrameTree.Call(ctx, h.target.Session, devtools.None{})
	frames := map[devtools.ID]devtools.Frame{}
	if flatten(tree.FrameTree, frames); err != nil || frames[h.frame].LoaderID != h.loader {
		return false, err
	}
	return isInPlace.on(ctx, *h, devtools.None{})
}

// problem is why a script did nothing: a key of problems, or "" on success.
type problem string

// problems maps each problem to a message and a hint, so that no wording comes from the page's process.
var problems = map[problem][2]string{
	"disabled":     {"is disabled or read-only", "the page may want something else done first"},
	"covered":      {"is covered by something else", "read the page, and close what is in front, such as a dialog or a banner"},
	"hidden":       {"is not visible", "read the page again"},
	"not text":     {"takes no text", "choose a textbox"},
	"no focus":     {"does not take the focus", "read the page, and close what is in front, such as a dialog"},
	"format":       {"does not take that value", "write a date as 2030-12-31, a time as 23:59 and a colour as #ff8800"},
	"not list":     {"is not a select", "click it, and then click the option"},
	"no option":    {"has no such option", "give an option as the page's text shows it"},
	"not field":    {"is not a one-line field for a password, text, an email address or a number", "choose the field that the secret belongs in"},
	"not password": {"is not a password field", "only the secrets that the user has named in [browser] go into other fields"},
	"misfit":       {"is too short for the secret, or of another kind", "choose the field that the secret belongs in"},
}

func (h handle) explain(p problem, err error) error {
	words, known := problems[p]
	switch {
	case err != nil || p == "":
		return err
	case !known:
		return errScript
	}
	return hint.With(fmt.Errorf("element %d %s", h.number, words[0]), "%s", words[1])
}

const prepareClick script[devtools.None, problem] = `function () {
	if (this.disabled) return 'disabled';
	this.scrollIntoView({block: 'center', inline: 'center', behavior: 'instant'});
	const box = [...this.getClientRects()].find(box => box.width > 0 && box.height > 0);
	if (!box) return 'hidden';
	const hit = this.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
	const isSlotted = [...this.querySelectorAll('slot')].some(slot => slot.assignedNodes({flatten: true}).some(n => n.contains(hit) || n.parentNode === hit));
	return this.contains(hit) || isSlotted || hit?.closest('label')?.control === this ? '' : 'covered';
}`

// Click clicks an element with the mouse, and waits for any page that this loads. If the page asks
// for a confirmation, accept is the answer.
func (b *Browser) Click(ctx context.Context, number int, accept bool) error {
	h, err := b.resolve(ctx, number)
	if err == nil {
		err = h.explain(prepareClick.on(ctx, h, devtools.None{}))
	}
	if err != nil {
		return err
	}
	content, err := devtools.GetContentQuads.Call(ctx, h.target.Session, devtools.Node{ID: h.node})
	visible := slices.IndexFunc(content.Quads, func(q [8]float64) bool { return q[0] != q[4] && q[1] != q[5] })
	if visible < 0 {
		return h.explain("hidden", err)
	}
	b.answerWith(accept)
	defer b.answerWith(false)
	q := content.Quads[visible]
	for _, event := range []devtools.MouseEvent{
		{Type: "mouseMoved"}, {Type: "mousePressed", Button: "left", ClickCount: 1}, {Type: "mouseReleased", Button: "left", ClickCount: 1},
	} {
		event.X, event.Y = (q[0]+q[4])/2, (q[1]+q[5])/2
		if err := devtools.DispatchMouse.Do(ctx, h.target.Session, event); err != nil && !errors.Is(err, devtools.ErrDetached) {
			return b.stopLoadingIfExpired(ctx, h.target, err)
		}
	}
	return b.waitForLoad(ctx, h.target)
}

func (b *Browser) answerWith(accept bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accept = accept
}

// fireChangeEvents tells the page's scripts that a field has a new value.
const fireChangeEvents = `for (const type of ['input', 'change']) this.dispatchEvent(new Event(type, {bubbles: true, composed: true}));`

// prepareField empties a field, so that a secret in it cannot be edited into something that the
// mask would miss. A field that takes no keys, such as a date, is set directly, and the result is
// "set".
const prepareField script[string, problem] = `function (text) {
	const isField = this.localName === 'input' || this.localName === 'textarea';
	if (!isField && !this.isContentEditable || /^(checkbox|radio|file|submit|button|reset|image)$/.test(this.type)) return 'not text';
	if (this.disabled || this.readOnly) return 'disabled';
	this.focus();
	if (!this.contains(this.getRootNode().activeElement)) return 'no focus';
	if (!isField) {
		getSelection().selectAllChildren(this);
		if (text === '') document.execCommand('delete');
		return '';
	}
	if (text !== '' && !/^(date|time|month|week|datetime-local|color|range)$/.test(this.type)) {
		this.value = '';
		return '';
	}
	const before = this.value;
	this.value = text;
	if (this.value !== text) {
		this.value = before;
		return 'format';
	}
	` + fireChangeEvents + `
	return 'set';
}`

// Type replaces the text of a field.
func (b *Browser) Type(ctx context.Context, number int, text string) error {
	h, err := b.resolve(ctx, number)
	if err != nil {
		return err
	}
	p, err := prepareField.on(ctx, h, text)
	if err != nil || p != "" && p != "set" {
		return h.explain(p, err)
	}
	if delete(b.fields, h.elementKey); p == "set" || text == "" {
		return nil
	}
	return devtools.InsertText.Do(ctx, h.target.Session, devtools.Text{Text: text})
}

const choose script[string, problem] = `function (label) {
	if (this.localName !== 'select') return 'not list';
	const option = [...this.options].find(option => option.label.trim().replace(/\s+/g, ' ') === label);
	if (!option) return 'no option';
	if (this.disabled || option.disabled) return 'disabled';
	this.focus();
	option.selected = !this.multiple || !option.selected;
	` + fireChangeEvents + `
	return '';
}`

// Select chooses an option of a list by its label. In a multiple-choice list, it toggles the option.
func (b *Browser) Select(ctx context.Context, number int, label string) error {
	h, err := b.resolve(ctx, number)
	if err == nil {
		err = h.explain(choose.on(ctx, h, oneLine(label)))
	}
	if err != nil {
		return err
	}
	return b.waitForLoad(ctx, h.target)
}

// keys are the keys that can be pressed. They move and confirm; none can copy a value or delete a
// character of one.
var keys = map[string]int{
	"Enter": 13, "Tab": 9, "Escape": 27, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36,
	"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40,
}

// Press presses a key where the focus is, and waits for any page that this loads.
func (b *Browser) Press(ctx context.Context, key string) error {
	event := devtools.KeyEvent{Key: key, Code: key, KeyCode: keys[key]}
	if event.KeyCode == 0 {
		return hint.With(fmt.Errorf("%.40q is not a key that can be pressed", key), "use one of %s", strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
	}
	t, err := b.tab(ctx)
	if err != nil {
		return err
	}
	tree, err := devtools.GetFrameTree.Call(ctx, t.Session, devtools.None{})
	if err != nil {
		return b.stopLoadingIfExpired(ctx, t, err)
	}
	if !isShowable(tree.FrameTree.Frame, true) {
		return whyNotShown(tree.FrameTree.Frame)
	}
	if key == "Enter" {
		event.Text = "\r"
	}
	for _, event.Type = range []string{"keyDown", "keyUp"} {
		if err := devtools.DispatchKey.Do(ctx, t.Session, event); err != nil && !errors.Is(err, devtools.ErrDetached) {
			return b.stopLoadingIfExpired(ctx, t, err)
		}
	}
	return b.waitForLoad(ctx, t)
}
