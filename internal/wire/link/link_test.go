package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

// cable joins a host to a guest, like vsock or like a serial port.
type cable struct {
	listener *Listener
	plug     func() (host net.Conn, unplug func())
}

var cables = map[string]func(*testing.T) cable{"socket": socket, "serial": serial}

func socket(t *testing.T) cable {
	conns := make(chan net.Conn, 1)
	accept := func() (io.ReadWriteCloser, error) {
		select {
		case c := <-conns:
			return c, nil
		case <-t.Context().Done():
			return nil, net.ErrClosed
		}
	}
	return cable{Listen(1, accept), func() (net.Conn, func()) {
		host, guest := net.Pipe()
		conns <- guest
		return host, func() { _ = host.Close() }
	}}
}

type port struct{ io.ReadWriter }

func (port) Close() error { return nil }

// serial never tells the guest of a cut, and leaves unread bytes for the next host.
func serial(t *testing.T) cable {
	host, guest := net.Pipe()
	t.Cleanup(func() { _ = host.Close() })
	return cable{Listen(1, func() (io.ReadWriteCloser, error) { return port{guest}, t.Context().Err() }), func() (net.Conn, func()) {
		_ = host.SetDeadline(time.Time{})
		return host, func() { _ = host.SetDeadline(time.Unix(1, 0)) }
	}}
}

// fragile is a connection that breaks after so many bytes either way.
type fragile struct {
	net.Conn
	unplug        func()
	reads, writes int
	writing       sync.Mutex
	closed        bool
}

func (c cable) dial(reads, writes int) net.Conn {
	host, unplug := c.plug()
	return &fragile{Conn: host, unplug: sync.OnceFunc(unplug), reads: reads, writes: writes}
}

func (c cable) sound(context.Context) (net.Conn, error) { return c.dial(math.MaxInt, math.MaxInt), nil }

func (f *fragile) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if f.reads -= n; f.reads < 0 {
		f.unplug()
		return max(n+f.reads, 0), net.ErrClosed
	}
	return n, err
}

func (f *fragile) Write(p []byte) (int, error) {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.closed {
		return 0, net.ErrClosed
	}
	n, err := f.Conn.Write(p[:min(len(p), f.writes)])
	if f.writes -= n; n < len(p) {
		f.unplug()
		return n, net.ErrClosed
	}
	return n, err
}

func (f *fragile) Close() error {
	f.unplug()
	f.writing.Lock()
	defer f.writing.Unlock()
	f.closed = true
	return nil
}

// exchange sends data in random pieces, and reports whether want arrives. It
// reads on for ever, as a link requires.
func exchange(l *Link, seed uint64, data, want []byte) error {
	go func() {
		for random := rand.New(rand.NewPCG(seed, 1)); len(data) > 0; {
			n := min(len(data), 1+random.IntN(1<<random.IntN(19)))
			head := min(n, random.IntN(13))
			_ = l.WriteBoth(data[:head], data[head:n])
			data = data[n:]
		}
	}()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(l, got); err != nil {
		return err
	}
	go func() { _, _ = io.Copy(io.Discard, l) }()
	if !bytes.Equal(got, want) {
		return errors.New("the bytes differ")
	}
	return nil
}

// converse checks that up reaches the guest and down the host.
func converse(t *testing.T, c cable, seed uint64, up, down []byte, dial func(context.Context) (net.Conn, error)) {
	t.Helper()
	results := make(chan error, 2)
	go func() {
		guest, err := c.listener.Accept()
		if err == nil {
			err = exchange(guest, seed, down, up)
		}
		results <- err
	}()
	go func() {
		host, err := Dial(t.Context(), 1, dial)
		if err == nil {
			context.AfterFunc(t.Context(), func() { _ = host.Close() })
			err = exchange(host, seed, up, down)
		}
		results <- err
	}()
	expect.OK(t, <-results)
	expect.OK(t, <-results)
}

func TestBytesArriveOnceAndInOrderThroughCuts(t *testing.T) {
	up, down := expect.Noise(1, window*3/2), expect.Noise(2, window*3/2)
	for name, newCable := range cables {
		for seed := range uint64(8) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				c, random := newCable(t), rand.New(rand.NewPCG(seed, 0))
				converse(t, c, seed, up, down, func(ctx context.Context) (net.Conn, error) {
					if ctx.Err() != nil {
						return nil, ctx.Err()
					}
					return c.dial(random.IntN(6*maxFrame), random.IntN(8*maxFrame)), nil
				})
			})
		}
	}
}

// cutAt returns a dialer whose connections break after so many written bytes,
// and from then on hold.
func (c cable) cutAt(writes ...int) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		limit := math.MaxInt
		if len(writes) > 0 {
			limit, writes = writes[0], writes[1:]
		}
		return c.dial(math.MaxInt, limit), nil
	}
}

var helloSize = maxFrame + len(greeting{}.appendTo(nil, hostMark))

func TestACutAtAnyByteOfAGreetingOrAFrameIsMended(t *testing.T) {
	data := expect.Noise(3, 2*maxFrame)
	for name, newCable := range cables {
		for at := maxFrame; at < helloSize+2*headerSize; at++ {
			t.Run(fmt.Sprint(name, at-maxFrame), func(t *testing.T) {
				c := newCable(t)
				converse(t, c, 0, data, data, c.cutAt(helloSize+maxFrame, at))
			})
		}
	}
}

func TestAGreetingInsideABrokenFrameIsOnlyData(t *testing.T) {
	data := bytes.Repeat(greeting{Version: 1}.appendTo(nil, hostMark), 10000)
	c := serial(t)
	converse(t, c, 0, data, data, c.cutAt(helloSize+50000, helloSize+50000, helloSize+50000))
}

func TestANewEpochEndsTheOldLink(t *testing.T) {
	for name, newCable := range cables {
		for _, sent := range []int{0, headerSize / 2, 500} {
			t.Run(fmt.Sprint(name, sent), func(t *testing.T) {
				c := newCable(t)
				go func() {
					raw, _ := c.sound(t.Context())
					_, _ = Dial(t.Context(), 1, func(context.Context) (net.Conn, error) { return raw, nil })
					_, _ = raw.Write(frame(kindData, 1000, 0, seal)[:sent])
					_ = raw.Close()
					if next, err := Dial(t.Context(), 1, c.sound); err == nil {
						_, _ = next.Write([]byte("new"))
					}
				}()
				old, got := expect.Must(c.listener.Accept()), make([]byte, 9)
				_, err := old.Read(got)
				expect.Is(t, err, errNewEpoch)
				_, err = old.Write(got)
				expect.Is(t, err, net.ErrClosed)
				n := expect.Must(expect.Must(c.listener.Accept()).Read(got))
				expect.Equal(t, string(got[:n]), "new")
			})
		}
	}
}

func TestAVersionMismatchNamesBothVersions(t *testing.T) {
	c := socket(t)
	go func() { _, _ = c.listener.Accept() }()
	_, err := Dial(t.Context(), 7, c.sound)
	expect.Is(t, err, VersionError{Host: 7, Guest: 1})
}

func frame(kind byte, size uint32, acked uint64, last byte) []byte {
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32([]byte{kind}, size), acked)
	return append(append(header, make([]byte, min(size, maxPayload))...), last)
}

// scripted dials a guest that claims each count in turn, and then does as it likes.
func scripted(act func(net.Conn), counts ...uint64) func(context.Context) (net.Conn, error) {
	return func(context.Context) (net.Conn, error) {
		if len(counts) == 0 {
			return nil, errGone
		}
		host, guest := net.Pipe()
		go func(count uint64) {
			defer guest.Close()
			hello, _ := readGreeting(newConn(guest).in, hostMark, nil)
			hello.Received = count
			_, _ = guest.Write(hello.appendTo([]byte("stale"), guestMark))
			act(guest)
		}(counts[0])
		counts = counts[1:]
		return host, nil
	}
}

var errGone = errors.New("the VM has gone")

func TestAHostileGuestEndsTheLink(t *testing.T) {
	for name, c := range map[string]struct {
		counts []uint64
		sends  []byte // after the host's only frame
		want   error
	}{
		"unknown kind":        {[]uint64{0}, frame('X', 0, 0, seal), errBadFrame},
		"one byte too long":   {[]uint64{0}, frame(kindData, maxPayload+1, 0, seal), errBadFrame},
		"four gigabytes":      {[]uint64{0}, frame(kindData, math.MaxUint32, 0, seal), errBadFrame},
		"ack with a payload":  {[]uint64{0}, frame(kindAck, 1, 0, seal), errBadFrame},
		"no seal":             {[]uint64{0}, frame(kindData, 1, 0, 0), errBadFrame},
		"ack of the unsent":   {[]uint64{0}, frame(kindAck, 0, 2, seal), errBadCount},
		"resumes too far on":  {[]uint64{0, 2}, nil, errBadCount},
		"takes back an ack":   {[]uint64{0, 0}, frame(kindAck, 0, 1, seal), errBadCount},
		"honest, then leaves": {[]uint64{0}, frame(kindAck, 0, 1, seal), errGone},
	} {
		t.Run(name, func(t *testing.T) {
			l := expect.Must(Dial(t.Context(), 1, scripted(func(guest net.Conn) {
				_, _ = guest.Read(make([]byte, maxFrame))
				_, _ = guest.Write(c.sends)
			}, c.counts...)))
			expect.Must(l.Write([]byte("x")))
			_, err := l.Read(make([]byte, 1))
			expect.Is(t, err, c.want)
			_, err = l.Write([]byte("x"))
			expect.Is(t, err, net.ErrClosed)
		})
	}
}

func TestReplayIsBoundedWhenNothingIsAcknowledged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := expect.Must(Dial(t.Context(), 1, scripted(func(guest net.Conn) { _, _ = io.Copy(io.Discard, guest) }, 0)))
		result := make(chan error, 1)
		go func() { result <- l.WriteBoth(nil, make([]byte, 3*window)) }()
		synctest.Wait()
		expect.OK(t, l.Close())
		expect.Is(t, <-result, net.ErrClosed)
		expect.Equal(t, l.queued, window)
	})
}

func TestDialOutwaitsASilentGuestUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 10*time.Second, errGone)
		defer cancel()
		dials := 0
		_, err := Dial(ctx, 1, func(context.Context) (net.Conn, error) {
			dials++
			host, _ := net.Pipe()
			return host, nil
		})
		expect.Is(t, err, errGone)
		expect.Equal(t, dials, 3) // for 2, 4 and 8 seconds
	})
}
