package guest

import (
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
)

// attach answers wire.Attach.
func (t *processTable) attach(s *wire.Stream, req wire.AttachRequest) (wire.Exit, error) {
	j, err := t.find(req.ID)
	if err != nil {
		return wire.Exit{}, err
	}
	f := &follower{stream: s, job: j, want: req.Want}
	if req.Want == wire.WantScreen {
		if j.screen == nil {
			return wire.Exit{}, fmt.Errorf("job %d has no terminal to attach to", j.ID)
		}
		f.screen = j.screen
		defer f.screen.leave(s)
		if err := f.redraw(req.Size); err != nil {
			return wire.Exit{}, err
		}
	}
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		if f.screen != nil {
			readCaller(s, j, f.screen)
		} else {
			readCaller(s, j, nil)
		}
	}()
	for {
		hasEnded := j.hasEnded() // before the output is read, so that none comes later
		grown, err := f.catchUp()
		switch {
		case err != nil || req.Want == wire.WantKept:
			return wire.Exit{ID: j.ID}, err
		case hasEnded:
			return j.exit, nil
		}
		select {
		case <-grown:
		case <-j.done:
		case <-hungUp:
			return wire.Exit{}, wire.ErrLost
		}
	}
}

// follower is one caller of wire.Attach.
type follower struct {
	stream *wire.Stream
	job    *job
	want   wire.AttachMode
	screen *screen // nil unless it wants that
	// offset is how much of the output it has been sent, or has missed.
	offset int64
}

// catchUp sends the output that is new. grown is closed once there is more.
func (f *follower) catchUp() (grown <-chan struct{}, err error) {
	if f.want == wire.WantExit {
		return nil, nil
	}
	data, end, grown := f.job.output.since(f.offset)
	missed := end - f.offset - int64(len(data))
	if missed > 0 && f.screen != nil {
		return grown, f.redraw(wire.WindowSize{})
	}
	f.offset = end
	return grown, f.send(missed, data)
}

// redraw gives the follower the whole screen, which it makes size unless that is zero.
func (f *follower) redraw(size wire.WindowSize) error {
	picture, start, end := f.screen.show(f.stream, size)
	missed := start - f.offset
	f.offset = end
	if err := f.send(missed, nil); err != nil {
		return err
	}
	if err := f.stream.Send(wire.Redraw, nil); err != nil {
		return err
	}
	return f.send(0, picture)
}

func (f *follower) send(missed int64, data []byte) (err error) {
	if missed > 0 {
		err = wire.SendJSON(f.stream, wire.Cut, missed)
	}
	for part := range slices.Chunk(data, wire.MaxPayload) {
		if err == nil {
			err = f.stream.Send(wire.Data, part)
		}
	}
	return err
}
