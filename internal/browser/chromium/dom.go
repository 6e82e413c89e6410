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

// Pages are read from Chromium's DOM snapshots rather than by a script. A snapshot has what is
// really laid out, including closed shadow trees and text that styles add.

const (
	maxDepth = 600 // Chromium's parser stops at 512
	// These limits cover all frames of a page together. maxText counts each use of a string, since a
	// snapshot can use one many times.
	maxNodes = 400_000
	maxText  = 16 << 20
	// frameTimeout keeps one frame that hangs from hiding the rest of a page.
	frameTimeout = 20 * time.Second
)

var styles = []string{"display", "visibility", "cursor"}

// document is the DOM of a tab or a frame.
type document struct {
	target *target
	frame  devtools.Frame
	title  string
	nodes  []node // the root first
	// foreign are the cross-origin frames that this document's process embeds, whether or not they are shown.
	foreign []*document
}

type node struct {
	id         int
	name       string // in lower case
	attributes []string
	parent     *node
	children   []*node
	depth      int
	// source is a text node's own text, and text is the part of it that is drawn.
	source, text string
	value        string // of a field
	// checked is also true of a selected option.
	checked, clickable bool
	shown              bool
	display, cursor    string
	box                image.Rectangle // in the viewport of its frame
	content            *document       // of a frame, if that could be read
	// masked is set if part of a value was removed from this node.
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
	// If a frame navigates between these two calls, its elements count as gone.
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
		frameCtx, cancel := context.WithTimeout(ctx, frameTimeout)
		owner, _ := devtools.GetFrameOwner.Call(frameCtx, t.Session, devtools.FrameRef{ID: child.frame})
		content, err := c.target(frameCtx, child)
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

// isShowable keeps the agent from Chromium's own pages, such as the one that offers to accept a
// bad certificate. It allows frames that a page has generated, such as data: and blob: ones.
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

// document converts one document of a snapshot. It deletes that document's frame from frames, so
// that no snapshot can make a cycle, and adds to owners the nodes that may hold a frame of another
// process.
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
