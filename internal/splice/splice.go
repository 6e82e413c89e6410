// Package splice joins two TCP connections so that each end sees the other's half-close or failure.
package splice

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/sandbox/sandbox/internal/nonblock"
)

// Conn is what *net.TCPConn can do beyond net.Conn.
type Conn interface {
	net.Conn
	CloseWrite() error
	// SetLinger(0) makes Close reset the connection.
	SetLinger(seconds int) error
}

// Join copies both ways until both have ended, and closes a and b. If one direction fails it
// resets both connections, so that a truncated stream does not look complete.
func Join(a, b Conn) error {
	defer a.Close()
	defer b.Close()
	var once sync.Once
	var first error
	carry := func(to, from Conn) {
		if err := Copy(to, from); err != nil {
			once.Do(func() { first = cmp.Or(err, Reset(a), Reset(b)) })
		}
		_ = to.CloseWrite()
	}
	var back sync.WaitGroup
	back.Go(func() { carry(a, b) })
	carry(b, a)
	back.Wait()
	return first
}

// Reset closes c with an error for the other end.
func Reset(c Conn) error {
	_ = c.SetLinger(0)
	return c.Close()
}

// Copy is io.Copy with a buffer that is small until bulk data comes.
func Copy(to, from io.ReadWriter) error {
	const largest = 256 << 10
	to, from = nonblock.Socket(to), nonblock.Socket(from)
	for buffer := make([]byte, 4<<10); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if n == len(buffer) && n < largest {
			buffer = make([]byte, 4*n)
		}
	}
}
