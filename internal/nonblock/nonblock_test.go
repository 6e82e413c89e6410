package nonblock

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	expect.OK(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestPartsArriveWholeThroughShortWrites(t *testing.T) {
	data := expect.Noise(1, 1<<20)
	for _, size := range []int{100, 5000, 100_000, len(data)} {
		r, w := pipe(t)
		written := make(chan int, 1)
		go func() {
			defer w.Close()
			parts := slices.Insert(slices.Collect(slices.Chunk(data, size)), 1, nil)
			n, _ := expect.Must(New(w)).WriteParts(parts)
			written <- n
		}()
		expect.Equal(t, bytes.Equal(expect.Must(io.ReadAll(expect.Must(New(r)))), data), true)
		expect.Equal(t, <-written, len(data))
	}
}

func TestDeadlinesAndErrorsComeThrough(t *testing.T) {
	r, w := pipe(t)
	expect.OK(t, r.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := expect.Must(New(r)).Read(make([]byte, 1))
	expect.Is(t, err, os.ErrDeadlineExceeded)
	expect.OK(t, r.Close())
	_, err = expect.Must(New(w)).Write([]byte("x"))
	expect.Is(t, err, syscall.EPIPE)
}

func TestAWrappedSocketKeepsItsOwnMethods(t *testing.T) {
	type wrapped struct{ *net.UnixConn }
	conn := wrapped{new(net.UnixConn)}
	expect.Equal(t, Socket(conn) == io.ReadWriter(conn), true)
}
