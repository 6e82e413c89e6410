package link

import (
	"encoding/binary"
	"net"
)

// waitForRoom blocks while a window of frames awaits acknowledgement.
func (l *Link) waitForRoom() error {
	for {
		l.sending.Lock()
		acked := l.dropAcknowledged()
		full := l.queued >= window
		l.sending.Unlock()

		l.mu.Lock()
		for full && l.acked == acked && !l.closed {
			l.room.Wait()
		}
		closed := l.closed
		l.mu.Unlock()
		if closed {
			return net.ErrClosed
		}
		if !full {
			return nil
		}
	}
}

// dropAcknowledged forgets the frames that the peer has, and returns their
// count since the epoch began. The caller holds l.sending.
func (l *Link) dropAcknowledged() uint64 {
	l.mu.Lock()
	acked := l.acked
	l.mu.Unlock()
	for ; l.dropped < acked; l.dropped++ {
		frame := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		l.queued -= len(frame)
		if cap(frame) == maxFrame {
			l.spare = append(l.spare, frame)
		}
	}
	return acked
}

// enqueue adds a data frame to the queue. The caller holds l.sending.
func (l *Link) enqueue(head, body []byte) {
	var frame []byte
	switch size := headerSize + len(head) + len(body) + 1; {
	case size < maxFrame/4:
		frame = make([]byte, headerSize, size)
	case len(l.spare) > 0:
		last := len(l.spare) - 1
		frame, l.spare = l.spare[last][:headerSize], l.spare[:last]
	default:
		frame = make([]byte, headerSize, maxFrame)
	}
	frame[0] = kindData
	binary.BigEndian.PutUint32(frame[1:], uint32(len(head)+len(body)))
	frame = append(append(append(frame, head...), body...), seal)
	l.queue = append(l.queue, frame)
	l.queued += len(frame)
}

// flush writes the queued frames that this connection has not seen. The caller
// holds l.sending.
func (l *Link) flush() {
	for {
		l.mu.Lock()
		var batch [][]byte
		if l.conn != nil {
			batch = l.queue[l.sent-l.dropped:]
			batch = batch[:min(len(batch), maxBatch)]
			l.sent += uint64(len(batch))
		}
		l.mu.Unlock()
		if len(batch) == 0 || !l.transmit(batch...) {
			return
		}
	}
}

func (l *Link) acknowledge() {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.transmit([]byte{0: kindAck, headerSize: seal})
}

// transmit writes frames with the latest acknowledgement. If that fails it
// closes the connection, which makes Read replace it. The caller holds l.sending.
func (l *Link) transmit(frames ...[]byte) bool {
	l.mu.Lock()
	c := l.conn
	for _, frame := range frames {
		binary.BigEndian.PutUint64(frame[5:], l.received)
	}
	l.owed = 0
	l.mu.Unlock()
	if c == nil {
		return false
	}
	if err := c.writeFrames(frames); err != nil {
		_ = c.Close()
		return false
	}
	return true
}
