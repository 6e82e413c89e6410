package link

import (
	"bufio"
	"bytes"
	"testing"
)

func FuzzGreetingAndFrames(f *testing.F) {
	hello := greeting{Version: 1}.appendTo([]byte("stale"), guestMark)
	f.Add(append(hello, kindData, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'x', seal))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := &conn{in: bufio.NewReaderSize(bytes.NewReader(data[:min(len(data), window/8)]), 4*maxFrame)}
		g, err := readGreeting(c.in, guestMark, nil)
		if err == nil && !bytes.Contains(data, g.appendTo(nil, guestMark)) {
			t.Fatalf("%+v was never sent", g)
		}
		for l := newLink(); l.readFrame(c) == nil; {
			if l.acked > l.sent || !bytes.Contains(data, l.unread) {
				t.Fatalf("took %q, and an acknowledgement of %d", l.unread, l.acked)
			}
		}
	})
}
