package mcp

import (
	"bytes"
	"encoding/json"
	"image"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/sandbox/sandbox/internal/wire"
)

func TestALargeScreenKeepsItsPixels(t *testing.T) {
	noise := image.NewRGBA(image.Rect(0, 0, 1500, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	r, err := picture(noise)
	check(t, err)
	size, format, err := image.DecodeConfig(bytes.NewReader(r.image.Data))
	if err != nil || "image/"+format != r.image.MIMEType || len(r.image.Data) > maxImage || size.Width != 1500 || size.Height != 1000 {
		t.Errorf("got %d bytes of %s as %s, %dx%d, %v", len(r.image.Data), format, r.image.MIMEType, size.Width, size.Height, err)
	}
}

func TestGestures(t *testing.T) {
	at, shift := &wire.Point{X: 1, Y: 2}, []wire.Keysym{0xffe1}
	for _, c := range []struct {
		in        gesturer
		arguments string
		want      wire.Gesture
	}{
		{&clickInput{}, `{"x":1,"y":2}`, wire.Gesture{At: at, Button: 1, Clicks: 1}},
		{&clickInput{}, `{"x":1,"y":2,"button":"right","count":2,"hold":"shift"}`, wire.Gesture{At: at, Button: 3, Clicks: 2, Hold: shift}},
		{&scrollInput{}, `{"x":1,"y":2,"direction":"down"}`, wire.Gesture{At: at, Button: 5, Clicks: 3}},
		{&dragInput{}, `{"x":1,"y":2,"to_x":3,"to_y":4,"hold":"shift"}`, wire.Gesture{At: at, Button: 1, To: &wire.Point{X: 3, Y: 4}, Hold: shift}},
	} {
		check(t, json.Unmarshal([]byte(c.arguments), c.in))
		if got, err := c.in.gesture(); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v", c.arguments, got, err)
		}
	}
}
