package desktop

import (
	"encoding/binary"
	"image/color"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestAScreenMustBeAsLargeAsItSays(t *testing.T) {
	two := s2.Encode(nil, []byte{1, 2, 3, 0, 4, 5, 6, 0})
	expect.Equal(t, expect.Must(decode(two, wire.Point{X: 2, Y: 1})).At(1, 0), color.Color(color.RGBA{6, 5, 4, 0xff}))
	for _, size := range []wire.Point{{}, {X: 2, Y: 2}, {X: -2, Y: -1}, {X: 1<<62 + 2, Y: 1}} {
		_, err := decode(two, size)
		expect.Error(t, err, "malformed")
	}
	_, err := decode(binary.AppendUvarint(nil, 1<<30), wire.Point{X: 1 << 14, Y: 1 << 14})
	expect.Error(t, err, "larger than 8K")
}
