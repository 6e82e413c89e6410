package chromium

import (
	"context"
	"errors"
	"image"
	"math"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/devtools"
)

// A page is read from Chromium's snapshots, and not by a script: they have what
// is really laid out, with closed shadow trees and the text that styles add.

const (
	maxDepth = 600 // Chromium's parser stops at 512
	// A page has budgets for all its frames together. A snapshot can use one string many times.
	maxNodes = 400_000
	maxText  = 16 << 20
	// framePatience keeps one frame that hangs from hiding the rest of a page.
	framePatience = 20 * time.Second
)

var styles = []string{"display", "visibility", "cursor"}

// document is that of a tab or a frame.
type document struct {
	target *target
	frame  devtools.Frame
	title  string
	nodes  []node // the root first
	// foreign are the frames of other origins that its process has, whether or not they are shown.
	foreign []*document
}

type node struct {
	id         int
	name       string // in lower case
	attributes []string
	parent     *node
	children   []*node
	depth      int
	// source is a text node's own text, and text is what is drawn of it.
	source, text string
	value        string // of a field
	// checked is also for an option that is selected.
	checked, clickable bool
	shown              bool
	display, cursor    string
	box                image.Rectangle // in the viewport of its frame
	content            *document       // of a frame, if that could be read
	// masked says that a part of a value was taken out of it.
	masked bool
}

func (n *node) attribute(name string) (string, bool) {
	for i := 0; i+1 < len(n.attributes); i += 2 {
		if n.attributes[i] == name {
			return n.attributes[i+1], true
		}
	}
	return "", false
}

func (n *node) get(name string) string {
	value, _ := n.attribute(name)
	return value
}

func (n *node) has(name string) bool {
	_, ok := n.attribute(name)
	return ok
}

func (n *node) isFrame() bool {
	return n.name == "iframe" || n.name == "frame" || n.name == "object" || n.name == "embed" || n.name == "fencedframe"
}

func (n *node) isPassword() bool {
	return n.name == "input" && strings.EqualFold(n.get("type"), "password")
}

// capture gathers the documents of one tab.
type capture struct {
	*Browser
	nodes, text int
}

// target returns the topmost document of t, with all those below it.
func (c *capture) target(ctx context.Context, t *target) (*document, error) {
	// If a frame moves on between these two calls, its elements count as gone.
	tree, err := devtools.GetFrameTree.Call(ctx, t.Session, devtools.None{})
	if err != nil {
		return nil, err
	}
	if !isShowable(tree.FrameTree.Frame, t.parent == nil) {
		return &document{target: t, frame: tree.FrameTree.Frame}, nil
	}
	snapshot, err := devtools.CaptureSnapshot.Call(ctx, t.Session, devtools.SnapshotRequest{Styles: styles})
	if err != nil {
		return nil, err
	}
	frames := map[devtools.ID]devtools.Frame{}
	flatten(tree.FrameTree, frames)
	owners := map[int]*node{}
	top := c.document(t, snapshot, 0, frames, owners)
	switch {
	case c.nodes > maxNodes || c.text > maxText:
		return nil, devtools.ErrTooLarge
	case top == nil:
		return nil, errChanging
	}
	for _, child := range c.framesOf(t) {
		patient, cancel := context.WithTimeout(ctx, framePatience)
		owner, _ := devtools.GetFrameOwner.Call(patient, t.Session, devtools.FrameRef{ID: child.frame})
		content, err := c.target(patient, child)
		if cancel(); err != nil {
			continue // it is shown as unreadable
		}
		top.foreign = append(top.foreign, content)
		if n := owners[owner.ID]; n != nil {
			n.content = content
		}
	}
	return top, context.Cause(ctx)
}

var errChanging = errors.New("the page kept changing while it was read")

// isShowable keeps the agent from Chromium's own pages, such as the one that
// offers to accept a bad certificate. A frame may also be made by its page.
func isShowable(frame devtools.Frame, isTab bool) bool {
	scheme, _, _ := strings.Cut(frame.URL, ":")
	isMade := scheme == "about" || !isTab && (scheme == "data" || scheme == "blob" || scheme == "")
	return frame.UnreachableURL == "" && (origin(frame.URL) != "" || isMade)
}

func flatten(tree devtools.Frames, into map[devtools.ID]devtools.Frame) {
	into[tree.Frame.ID] = tree.Frame
	for _, child := range tree.ChildFrames {
		flatten(child, into)
	}
}

func (b *Browser) framesOf(parent *target) (frames []*target) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.targets {
		if t.parent == parent {
			frames = append(frames, t)
		}
	}
	return frames
}

// document takes its frame out of frames, so that no snapshot can make a cycle.
// It adds to owners the nodes that may hold a frame of another process.
func (c *capture) document(t *target, snapshot devtools.Snapshot, index int, frames map[devtools.ID]devtools.Frame, owners map[int]*node) *document {
	text := func(i int) string {
		if c.text += len(at(snapshot.Strings, i)); c.text > maxText {
			return ""
		}
		return at(snapshot.Strings, i)
	}
	raw := at(snapshot.Documents, index)
	frame, ok := frames[devtools.ID(text(raw.FrameID))]
	delete(frames, frame.ID)
	if c.nodes += len(raw.Nodes.ParentIndex); !ok || c.nodes > maxNodes || !isShowable(frame, false) {
		return nil
	}
	d := &document{target: t, frame: frame, title: text(raw.Title), nodes: make([]node, len(raw.Nodes.ParentIndex))}
	for i, parent := range raw.Nodes.ParentIndex {
		n := &d.nodes[i]
		n.id, n.name = at(raw.Nodes.BackendNodeID, i), strings.ToLower(text(at(raw.Nodes.NodeName, i)))
		if parent >= 0 && parent < i && d.nodes[parent].depth < maxDepth {
			n.parent = &d.nodes[parent]
			n.depth, n.parent.children = n.parent.depth+1, append(n.parent.children, n)
			if n.name == "#text" && n.parent.name != "script" && n.parent.name != "style" {
				n.source = text(at(raw.Nodes.NodeValue, i))
			}
		}
		attributes := at(raw.Nodes.Attributes, i)
		for j := 0; j+1 < len(attributes); j += 2 {
			if name := at(snapshot.Strings, attributes[j]); usedAttributes[name] && !n.has(name) {
				n.attributes = append(n.attributes, name, text(attributes[j+1]))
			}
		}
		if n.isFrame() {
			owners[n.id] = n
		}
	}
	each := func(column devtools.Sparse, set func(n *node, value int)) {
		for j, i := range column.Index {
			if i >= 0 && i < len(d.nodes) {
				set(&d.nodes[i], at(column.Value, j))
			}
		}
	}
	each(raw.Nodes.InputValue, func(n *node, value int) { n.value = text(value) })
	each(raw.Nodes.TextValue, func(n *node, value int) { n.value = text(value) })
	each(raw.Nodes.InputChecked, func(n *node, _ int) { n.checked = true })
	each(raw.Nodes.OptionSelected, func(n *node, _ int) { n.checked = true })
	each(raw.Nodes.IsClickable, func(n *node, _ int) { n.clickable = true })
	each(raw.Nodes.ContentDocumentIndex, func(n *node, value int) { n.content = c.document(t, snapshot, value, frames, owners) })

	// A pseudo-element has a box for itself, and one for each of its texts.
	texts := map[*node][]string{}
	for j, i := range raw.Layout.NodeIndex {
		if i < 0 || i >= len(d.nodes) {
			continue
		}
		n, style, bounds := &d.nodes[i], at(raw.Layout.Styles, j), at(raw.Layout.Bounds, j)
		if len(style) == len(styles) && !n.shown {
			n.display, n.shown, n.cursor = text(style[0]), text(style[1]) == "visible", text(style[2])
		}
		x, y := bounds[0]-raw.ScrollOffsetX, bounds[1]-raw.ScrollOffsetY
		n.box = n.box.Union(image.Rect(pixel(x), pixel(y), pixel(x+bounds[2])+1, pixel(y+bounds[3])+1))
		if j < len(raw.Layout.Text) && raw.Layout.Text[j] >= 0 && n.shown {
			texts[n] = append(texts[n], text(raw.Layout.Text[j]))
		}
	}
	for n, parts := range texts {
		n.text = strings.Join(parts, "")
	}
	return d
}

func pixel(x float64) int { return int(math.Floor(min(max(x, -1e9), 1e9))) }

var usedAttributes = map[string]bool{
	"alt": true, "aria-checked": true, "aria-disabled": true, "aria-expanded": true, "aria-label": true, "aria-labelledby": true,
	"aria-selected": true, "contenteditable": true, "disabled": true, "for": true, "href": true, "id": true, "label": true,
	"name": true, "placeholder": true, "role": true, "title": true, "type": true,
}
