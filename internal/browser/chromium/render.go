package chromium

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/redact"
)

const (
	maxLabel   = 200
	maxValue   = 2000
	maxOptions = 300
)

// renderer writes a page as text, and numbers its elements.
type renderer struct {
	*Browser
	censor
	known map[elementKey]int
	out   []byte
	// inline counts the enclosing controls. Within one, a line break becomes a space.
	inline int
	// budget is how many more nodes may be visited to find labels, which many fields can share.
	budget int
}

// render returns d as text, and replaces b.elements. Elements that were there before keep their numbers.
func (b *Browser) render(d *document, c censor) string {
	r := &renderer{Browser: b, censor: c, known: map[elementKey]int{}, budget: 4 * maxNodes}
	for number, e := range b.elements {
		r.known[e.elementKey] = number
	}
	b.elements = map[int]element{}
	r.document(d)
	return strings.TrimSpace(string(r.out))
}

// page is a document with indexes of its nodes.
type page struct {
	*document
	site           string
	byID, labelFor map[string]*node
	// holdsControl is true of each control and of its ancestors.
	holdsControl map[*node]bool
}

func (r *renderer) document(d *document) {
	// A frame that a page has generated has that page's origin.
	site := r.line(cmp.Or(origin(d.frame.URL), r.originOf(d.target)), maxURL)
	p := page{d, site, map[string]*node{}, map[string]*node{}, map[*node]bool{}}
	for i := range slices.Backward(d.nodes) {
		n := &d.nodes[i]
		if id := n.get("id"); id != "" {
			p.byID[id] = n
		}
		if id := n.get("for"); id != "" {
			p.labelFor[id] = n
		}
		if p.holdsControl[n] || n.shown && n.role() != "" {
			p.holdsControl[n], p.holdsControl[n.parent] = true, true
		}
	}
	if len(d.nodes) > 0 {
		r.node(p, &d.nodes[0])
	}
}

func (r *renderer) endsWith(chars string) bool {
	return len(r.out) == 0 || strings.IndexByte(chars, r.out[len(r.out)-1]) >= 0
}

// write collapses spaces, as a browser does.
func (r *renderer) write(text string) {
	for _, c := range []byte(text) {
		if c != ' ' && c != '\n' {
			r.out = append(r.out, c)
		} else if !r.endsWith(" \n") {
			r.out = append(r.out, ' ')
		}
	}
}

func (r *renderer) trim() {
	for len(r.out) > 0 && r.endsWith(" ") {
		r.out = r.out[:len(r.out)-1]
	}
}

func (r *renderer) endLine() {
	if r.inline > 0 {
		r.write(" ")
	} else if r.trim(); !r.endsWith("\n") {
		r.out = append(r.out, '\n')
	}
}

func (r *renderer) children(p page, n *node) {
	// A snapshot has an element's pseudo-elements before its children.
	for _, isAfter := range []bool{false, true} {
		for _, child := range n.children {
			if (child.name == "::after") == isAfter {
				r.node(p, child)
			}
		}
	}
}

func (r *renderer) node(p page, n *node) {
	if len(r.out) > maxText {
		return
	}
	isBlock := n.name != "#text" && n.display != "" && n.display != "table-cell" && !strings.HasPrefix(n.display, "inline")
	if isBlock = isBlock && !strings.HasPrefix(n.name, "::") || n.name == "br"; isBlock {
		r.endLine()
		defer r.endLine()
	}
	switch role := p.role(n); {
	case !n.shown:
		r.children(p, n) // which may be visible all the same
	case n.name == "#text" && n.within("pre"):
		r.out = append(r.out, n.text...)
	case n.name == "::marker":
		r.write(cmp.Or(strings.TrimLeft(n.text, "•◦▪■ "), "- "))
	case n.text != "":
		r.write(n.text)
	case n.isFrame():
		r.frame(n)
	case role != "":
		r.element(p, n, role)
	case n.name == "img" && n.get("alt") != "":
		r.write(" (image: " + r.line(n.get("alt"), maxLabel) + ") ")
	default:
		if len(n.name) == 2 && n.name[0] == 'h' && n.name[1] >= '1' && n.name[1] <= '6' && r.inline == 0 {
			r.write(strings.Repeat("#", int(n.name[1]-'0')) + " ")
		}
		if n.display == "table-cell" && n.name != "#text" && !r.endsWith("\n") {
			r.write(" | ")
		}
		r.children(p, n)
	}
}

func (n *node) within(name string) bool { return n.closest(name) != nil }

func (n *node) closest(name string) *node {
	for n != nil && n.name != name {
		n = n.parent
	}
	return n
}

func (r *renderer) frame(n *node) {
	r.endLine()
	defer r.endLine()
	if n.content == nil || len(n.content.nodes) == 0 {
		r.write("(a frame that cannot be read)")
		return
	}
	r.write("(frame " + r.line(cmp.Or(origin(n.content.frame.URL), "of this page"), maxLabel) + ")")
	r.endLine()
	r.document(n.content)
	r.endLine()
	r.write("(end of frame)")
}

var roles = []string{
	"button", "checkbox", "combobox", "link", "menuitem", "menuitemcheckbox", "menuitemradio", "option", "radio",
	"searchbox", "slider", "switch", "tab", "textbox", "treeitem",
}

// role says what kind of control n declares itself to be, if any.
func (n *node) role() string {
	editable, isEditable := n.attribute("contenteditable")
	switch kind := strings.ToLower(n.get("type")); {
	case n.name == "input" && slices.Contains([]string{"submit", "button", "reset", "image"}, kind):
		return "button"
	case n.name == "input" && slices.Contains([]string{"password", "checkbox", "radio", "file", "range", "color", "date", "time", "month", "week", "datetime-local"}, kind):
		return kind
	case n.name == "input" || n.name == "textarea" || isEditable && editable != "false":
		return "textbox"
	case n.name == "select":
		return "select"
	case slices.Contains(roles, n.get("role")):
		return n.get("role")
	case n.name == "a" && n.has("href"):
		return "link"
	case n.name == "button" || n.name == "summary":
		return "button"
	}
	return ""
}

// role is node.role that also finds elements made clickable only by a script or a style.
func (p page) role(n *node) string {
	if role := n.role(); role != "" || p.holdsControl[n] || n.parent == nil || n.name == "body" || n.name == "html" {
		return role
	}
	if control := p.byID[n.get("for")]; n.name == "label" && control != nil && control.shown {
		return ""
	}
	if n.clickable || n.cursor == "pointer" && n.parent.cursor != "pointer" {
		return "clickable"
	}
	return ""
}

// element writes [NUMBER ROLE "LABEL" STATE: CONTENT].
func (r *renderer) element(p page, n *node, role string) {
	if role == "clickable" && r.inline > 0 {
		r.children(p, n) // it is a part of a control
		return
	}
	key := p.key(n)
	number, ok := r.known[key]
	if !ok {
		r.lastNumber++
		number = r.lastNumber
	}
	name := role
	if label := r.line(r.label(p, n), maxLabel); label != "" {
		name += ` "` + label + `"`
	}
	r.elements[number] = element{key, p.target, p.frame.ID, p.site, name}
	r.write(fmt.Sprintf(" [%d %s", number, name))
	if n.checked || n.get("aria-checked") == "true" || n.get("aria-selected") == "true" {
		r.write(" checked")
	}
	if n.get("aria-expanded") == "true" {
		r.write(" expanded")
	}
	if n.has("disabled") || n.get("aria-disabled") == "true" {
		r.write(" disabled")
	}
	empty := len(r.out)
	r.write(": ")
	r.inline++
	r.content(p, n, role)
	r.inline--
	if r.trim(); len(r.out) == empty+len(":") {
		r.out = r.out[:empty]
	}
	r.write("]")
}

func (r *renderer) content(p page, n *node, role string) {
	switch {
	case role == "checkbox" && n.name == "input" || role == "radio" && n.name == "input":
	case role == "password" && n.value != "":
		r.write(redact.Mark)
	case role == "button" && n.name == "input":
		r.write(r.line(cmp.Or(n.value, n.get("alt"), n.get("type")), maxLabel))
	case n.name == "input" || n.name == "textarea":
		r.write(r.line(n.value, maxValue))
	case n.name == "select":
		r.options(n)
	default:
		r.children(p, n)
	}
}

func (r *renderer) options(list *node) {
	var labels []string
	for _, group := range list.children {
		for _, n := range append([]*node{group}, group.children...) {
			if n.name != "option" {
				continue
			}
			label := r.line(cmp.Or(n.get("label"), r.textOf(n)), maxLabel)
			if n.checked {
				label += " (selected)"
			}
			labels = append(labels, label)
		}
	}
	if len(labels) > maxOptions {
		labels = append(labels[:maxOptions], fmt.Sprintf("and %d more", len(labels)-maxOptions))
	}
	r.write(strings.Join(labels, " | "))
}

func (r *renderer) label(p page, n *node) string {
	var named string
	for id := range strings.FieldsSeq(n.get("aria-labelledby")) {
		if len(named) < maxLabel {
			named += r.textOf(p.byID[id]) + " "
		}
	}
	if label := cmp.Or(oneLine(named), n.get("aria-label")); label != "" {
		return label
	}
	if n.name != "input" && n.name != "textarea" && n.name != "select" {
		if oneLine(r.textOf(n)) == "" {
			return n.get("title")
		}
		return ""
	}
	if n.role() == "button" {
		return ""
	}
	return cmp.Or(oneLine(r.textOf(cmp.Or(p.labelFor[n.get("id")], n.closest("label")))), n.get("placeholder"), n.get("title"), n.get("name"))
}

// textOf returns the beginning of the text within n, drawn or not, leaving out the text of fields.
func (r *renderer) textOf(n *node) string {
	var text strings.Builder
	var visit func(*node)
	visit = func(n *node) {
		if r.budget--; r.budget < 0 || text.Len() > maxValue {
			return
		}
		// The source has been masked, so it is safe to truncate.
		text.WriteString(n.source[:min(len(n.source), maxValue)])
		for _, child := range n.children {
			if child.name != "select" && child.name != "textarea" {
				visit(child)
			}
		}
	}
	if n != nil {
		visit(n)
	}
	return text.String()
}
