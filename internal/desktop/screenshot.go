// Package desktop is the host's side of a guest's desktop: screenshots, the mouse
// and the keyboard for programs, and a viewer for people.
package desktop

import (
	"context"
	"errors"
	"image"
	"image/png"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxScreen is the size in bytes of an 8K screen.
const maxScreen = 7680 * 4320 * 4

var errBadScreen = errors.New("the guest's screenshot is malformed, or larger than 8K")

// Screenshot returns the screen, without the pointer. The guest sends only pixels, so the user's
// programs never parse an image file that the guest made.
func Screenshot(ctx context.Context, open wire.Opener) (image.Image, error) {
	var packed []byte
	size, err := wire.Screenshot.Converse(ctx, open, wire.None{}, func(s *wire.Stream) (_ wire.Point, err error) {
		if packed, err = io.ReadAll(io.LimitReader(s.Reader(), maxScreen+1)); err != nil {
			return wire.Point{}, err
		}
		if len(packed) > maxScreen {
			return wire.Point{}, errBadScreen
		}
		return wire.Screenshot.Reply(s)
	})
	if err != nil {
		return nil, err
	}
	return decode(packed, size)
}

func decode(packed []byte, size wire.Point) (image.Image, error) {
	n, err := s2.DecodedLen(packed)
	if err != nil || n > maxScreen || min(size.X, size.Y) < 1 || max(size.X, size.Y) > n || 4*size.X*size.Y != n {
		return nil, errBadScreen
	}
	pixels, err := s2.Decode(nil, packed)
	if err != nil {
		return nil, errBadScreen
	}
	for p := pixels; len(p) >= 4; p = p[4:] {
		p[0], p[2], p[3] = p[2], p[0], 0xff
	}
	return &image.RGBA{Pix: pixels, Stride: 4 * size.X, Rect: image.Rect(0, 0, size.X, size.Y)}, nil
}

// WritePNG encodes a screenshot.
func WritePNG(w io.Writer, screen image.Image) error {
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, screen)
}
