package desktop

import (
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/sandbox/sandbox/internal/wire"
)

func FuzzScreens(f *testing.F) {
	f.Add(s2.Encode(nil, make([]byte, 24)), 3, 2)
	f.Fuzz(func(t *testing.T, packed []byte, x, y int) {
		if screen, err := decode(packed, wire.Point{X: x, Y: y}); err == nil {
			if _, _, _, alpha := screen.At(x-1, y-1).RGBA(); alpha != 0xffff {
				t.Fatal("the last pixel is missing")
			}
		}
	})
}
