package guest

import (
	"fmt"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestWritesAreKnownOnlyIfNoneIsMissing(t *testing.T) {
	const event = "block_rq_complete: 254,0 "
	for name, c := range map[string]struct {
		lines   []string
		counted int64
		want    string
	}{
		"across two chunks": {[]string{event + "WS () 250 + 8 none,0,0 [0]"}, 8, "{[0 1] true}"},
		"up to a boundary":  {[]string{event + "DS () 512 + 256 [0]"}, 256, "{[2] true}"},
		"a flush":           {[]string{event + "FF () 18446744073709551615 + 0 [0]"}, 0, "{[] true}"},
		"an overrun":        {[]string{"CPU:1 [LOST 12 EVENTS]"}, 0, "{[] false}"},
		"a silent loss":     {[]string{event + "W () 0 + 8 [0]"}, 16, "{[] false}"},
		"too many":          {[]string{event + "D () 0 + 4000000000 [0]"}, 0, "{[] false}"},
	} {
		t.Run(name, func(t *testing.T) {
			set := writeSet{chunks: map[uint32]bool{}}
			for _, line := range c.lines {
				set.add(line)
			}
			expect.Equal(t, fmt.Sprint(set.take(c.counted)), c.want)
			set.add(event + "W () 2560 + 8 [0]")
			expect.Equal(t, fmt.Sprint(set.take(c.counted+8)), "{[10] true}")
		})
	}
}

func FuzzTraceLine(f *testing.F) {
	f.Add("block_rq_complete: 254,0 WS () 250 + 8 [0]")
	f.Add("1 +")
	f.Fuzz(func(t *testing.T, line string) {
		set := writeSet{chunks: map[uint32]bool{}}
		if set.add(line); len(set.take(0).Chunks) > wire.MaxWritten {
			t.Error("the answer would not fit in a frame")
		}
	})
}
