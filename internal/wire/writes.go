package wire

import (
	"context"
	"encoding/json"
)

// Writes tells where the guest writes to its drive. It answers each Data frame with
// one of Written, for the time since the last. The first answer covers no time.
var Writes = Service[None, None]{Name: "writes"}

const (
	// DiskChunk is the unit of Written.
	DiskChunk = 128 << 10
	// MaxWritten chunks fit in a frame.
	MaxWritten = 20_000
)

// Written has the chunks that were written or discarded, unless the guest has lost track.
type Written struct {
	Chunks  []uint32 `json:"chunks"`
	IsKnown bool     `json:"is_known"`
}

// WriteWatch is the host's side of a call of Writes.
type WriteWatch struct {
	ctx      context.Context
	end      context.CancelFunc
	requests chan struct{}
	answers  chan Written
}

// WatchWrites begins a call, which lasts until Close.
func WatchWrites(ctx context.Context, open Opener) *WriteWatch {
	w := &WriteWatch{requests: make(chan struct{}, 1), answers: make(chan Written, 1)}
	w.ctx, w.end = context.WithCancel(ctx)
	go func() {
		defer w.end()
		_, _ = Writes.Converse(w.ctx, open, None{}, func(s *Stream) (None, error) { return None{}, w.talk(s) })
	}()
	return w
}

func (w *WriteWatch) talk(s *Stream) error {
	for {
		select {
		case <-w.ctx.Done():
			return nil
		case <-w.requests:
		}
		if err := s.Send(Data, nil); err != nil {
			return err
		}
		_, payload, err := s.Receive()
		if err != nil {
			return err
		}
		var written Written
		if err := json.Unmarshal(payload, &written); err != nil {
			return err
		}
		w.answers <- written
	}
}

// Next returns what has been written since the last call. It ends the watch if ctx ends first.
func (w *WriteWatch) Next(ctx context.Context) (chunks []uint32, isKnown bool) {
	if w.HasEnded() {
		return nil, false
	}
	defer context.AfterFunc(ctx, w.end)()
	w.requests <- struct{}{}
	select {
	case written := <-w.answers:
		return written.Chunks, written.IsKnown
	case <-w.ctx.Done():
		return nil, false
	}
}

// HasEnded reports whether no further answer will come, as from a kernel that cannot trace.
func (w *WriteWatch) HasEnded() bool { return w.ctx.Err() != nil }

// Close ends the call.
func (w *WriteWatch) Close() { w.end() }
