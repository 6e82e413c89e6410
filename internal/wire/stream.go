package wire

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
)

// Kind says what a frame holds. A frame is its kind, a four-byte length and
// the payload.
type Kind byte

// The kinds of frame. Their numbers never change.
const (
	kindRequest Kind = iota + 1
	kindReply
	kindFailure
	Data    // input, standard output or an archive
	End     // no more Data: vsock has no half-close
	Stderr  // standard error
	Credit  // a count of input bytes that a command has taken
	Resize  // a WindowSize
	Signal  // a signal's number
	Stopped // a command on a terminal has stopped, and waits for SIGCONT
	Cut     // a count of bytes of output that a follower has missed
	Redraw  // the Data that follows draws a whole screen, from an empty one
)

const (
	frameHeaderSize = 5

	// MaxPayload is the most that a frame holds, but for a request and a live folder's messages.
	MaxPayload = 256 << 10
	// maxRequest has room for the longest command line that Linux takes.
	maxRequest = 4 << 20
)

// ErrLost reports that a call ended without an answer.
var ErrLost = errcode.Lost.New("lost the connection to the sandbox")

// ErrFrozen reports a call that was given up because the sandbox does not run.
var ErrFrozen = errcode.Frozen.New("is frozen")

// lost returns the error of a call whose connection has failed with err.
func lost(err error) error {
	if errors.Is(err, ErrFrozen) || errcode.Of(err) == errcode.OtherRelease {
		return err
	}
	return ErrLost
}

// Stream carries the frames of one call. Any number of goroutines may send,
// and one may receive.
type Stream struct {
	conn    net.Conn
	sending sync.Mutex
	payload []byte
}

// Frame is a buffer with room for a header, so that a payload can be read
// straight into it and sent without a copy.
type Frame []byte

// NewFrame returns a Frame for payloads of up to size bytes.
func NewFrame(size int) Frame { return make(Frame, frameHeaderSize+size) }

// Payload returns the part of f to fill.
func (f Frame) Payload() []byte { return f[frameHeaderSize:] }

// SendFrame sends the first n bytes of f's payload.
func (s *Stream) SendFrame(kind Kind, f Frame, n int) error {
	return s.send(kind, f[:frameHeaderSize+n], nil)
}

// send sends one frame, whose payload is that of f and then rest.
func (s *Stream) send(kind Kind, f Frame, rest []byte) error {
	f[0] = byte(kind)
	binary.BigEndian.PutUint32(f[1:], uint32(len(f.Payload())+len(rest)))
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.conn.Write(f)
	if err == nil && len(rest) > 0 {
		_, err = s.conn.Write(rest)
	}
	if err != nil {
		return lost(err)
	}
	return nil
}

// Send sends one frame.
func (s *Stream) Send(kind Kind, payload []byte) error {
	f := NewFrame(len(payload))
	return s.SendFrame(kind, f, copy(f.Payload(), payload))
}

// SendJSON sends v as one frame.
func SendJSON[T any](s *Stream, kind Kind, v T) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.Send(kind, payload)
}

// Abandon makes sends fail rather than wait for a caller that has gone.
func (s *Stream) Abandon() { _ = s.conn.SetWriteDeadline(time.Unix(1, 0)) }

// Receive returns the next frame, whose payload is valid until the next call.
// The other side's failure comes back as an error.
func (s *Stream) Receive() (Kind, []byte, error) { return s.receive(MaxPayload) }

func (s *Stream) read(p []byte) error {
	if _, err := io.ReadFull(s.conn, p); err != nil {
		return lost(err)
	}
	return nil
}

func (s *Stream) receiveHeader(limit int) (kind Kind, size int, err error) {
	var header [frameHeaderSize]byte
	if err := s.read(header[:]); err != nil {
		return 0, 0, err
	}
	if size = int(binary.BigEndian.Uint32(header[1:])); size > limit {
		return 0, 0, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	return Kind(header[0]), size, nil
}

func (s *Stream) receive(limit int) (Kind, []byte, error) {
	kind, size, err := s.receiveHeader(limit)
	if err != nil {
		return 0, nil, err
	}
	if size > cap(s.payload) {
		s.payload = make([]byte, min(2*size, limit))
	}
	payload := s.payload[:size]
	if err := s.read(payload); err != nil {
		return 0, nil, err
	}
	if kind == kindFailure {
		return 0, nil, decodeFailure(payload)
	}
	return kind, payload, nil
}

type failure struct {
	Code    errcode.Code `json:"code,omitempty"`
	Message string       `json:"message"`
	Detail  string       `json:"detail,omitempty"`
	Hint    string       `json:"hint,omitempty"`
}

func (s *Stream) fail(err error) {
	_ = SendJSON(s, kindFailure, failure{errcode.Of(err), err.Error(), hint.Detail(err), hint.Of(err)})
}

func decodeFailure(payload []byte) error {
	var f failure
	if err := json.Unmarshal(payload, &f); err != nil {
		return fmt.Errorf("malformed failure: %w", err)
	}
	// Only an earlier release sends no code.
	err := hint.WithDetail(cmp.Or(f.Code, errcode.OtherRelease).Wrap(fmt.Errorf("%.4096s", f.Message)), fmt.Sprintf("%.8192s", f.Detail))
	if f.Hint != "" {
		err = hint.With(err, "%.1024s", f.Hint)
	}
	return err
}

// Writer returns a writer that sends what it is given as Data frames.
func (s *Stream) Writer() io.Writer { return &dataWriter{s, NewFrame(MaxPayload)} }

type dataWriter struct {
	stream *Stream
	frame  Frame
}

func (w *dataWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		n := copy(w.frame.Payload(), p[sent:])
		if err := w.stream.SendFrame(Data, w.frame, n); err != nil {
			return sent, err
		}
		sent += n
	}
	return len(p), nil
}

// Reader returns the contents of the Data frames up to End.
func (s *Stream) Reader() io.Reader { return &dataReader{stream: s} }

type dataReader struct {
	stream *Stream
	unread []byte
	err    error
}

func (r *dataReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		switch kind, payload, err := r.stream.Receive(); {
		case err != nil:
			r.err = err
		case kind == Data:
			r.unread = payload
		case kind == End:
			r.err = io.EOF
		default:
			r.err = unexpected(kind)
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

func unexpected(kind Kind) error { return fmt.Errorf("unexpected frame of kind %d", kind) }
