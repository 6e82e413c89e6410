package chromium

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/draw"
	"image/png"
	"slices"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/hint"
)

// glyphOverhang is how many pixels a letter may reach out of its box.
const glyphOverhang = 4

// Screenshot returns the viewport as a PNG, with a black box over all that Read would mask.
func (b *Browser) Screenshot(ctx context.Context) ([]byte, error) {
	d, _, err := b.maskedPage(ctx)
	if err != nil {
		return nil, err
	}
	// The picture counts only if the boxes are the same before and after it.
	for range 3 {
		if !isShowable(d.frame, true) {
			return nil, whyNotShown(d.frame)
		}
		before := d
		devtools.ActivateTarget.Send(b.root, d.target.ref())
		shot, err := devtools.CaptureScreenshot.Call(ctx, d.target.Session, devtools.None{})
		if err != nil {
			return nil, err
		}
		isFramed := b.hasFramedSecret(d.target)
		if d, _, err = b.maskedPage(ctx); err != nil {
			return nil, err
		}
		if isFramed || before.foreignFrameHasValue() || d.foreignFrameHasValue() {
			return nil, errEmbedded
		}
		if boxes := d.boxes(); d.frame == before.frame && slices.Equal(boxes, before.boxes()) {
			return paint(shot.Data, boxes)
		}
	}
	return nil, hint.With(errors.New("the page moves too much for its secrets to be covered"), "wait until it is still, or read it as text")
}

// boxes returns what must be covered in the topmost document. A frame that shows
// a value is covered whole, since it may be drawn at any scale or angle, and so
// is one that could not be read.
func (d *document) boxes() (boxes []image.Rectangle) {
	for i := range d.nodes {
		if n := &d.nodes[i]; n.masked || n.hidesFrame() {
			if box := n.drawn().box.Inset(-glyphOverhang); n.drawn().shown && box.Overlaps(image.Rect(0, 0, Width, Height)) {
				boxes = append(boxes, box)
			}
		}
	}
	return boxes
}

// drawn returns the node whose box n appears in, since an option has no box of its own.
func (n *node) drawn() *node {
	if list := n.closest("select"); list != nil {
		return list
	}
	return n
}

func (n *node) hidesFrame() bool {
	if !n.isFrame() || !n.shown {
		return false
	}
	if n.content == nil || len(n.content.nodes) == 0 {
		return true
	}
	for i := range n.content.nodes {
		if inner := &n.content.nodes[i]; inner.masked && inner.drawn().shown && !inner.isPassword() || inner.hidesFrame() {
			return true
		}
	}
	return false
}

// paint draws the boxes on a PNG. It encodes the picture anew, so that nothing but pixels is passed on.
func paint(data []byte, boxes []image.Rectangle) ([]byte, error) {
	errPicture := errors.New("the browser sent a picture that is not of its tab")
	if size, err := png.DecodeConfig(bytes.NewReader(data)); err != nil || size.Width != Width || size.Height != Height {
		return nil, errPicture
	}
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, errPicture
	}
	canvas := image.NewRGBA(picture.Bounds())
	draw.Draw(canvas, canvas.Rect, picture, image.Point{}, draw.Src)
	const maxBoxes = 1000
	if len(boxes) > maxBoxes {
		boxes = []image.Rectangle{canvas.Rect}
	}
	for _, box := range boxes {
		draw.Draw(canvas, box, image.Black, image.Point{}, draw.Src)
	}
	var out bytes.Buffer
	err = png.Encode(&out, canvas)
	return out.Bytes(), err
}
