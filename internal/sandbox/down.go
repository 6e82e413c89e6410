package sandbox

import (
	"cmp"
	"context"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/state"
)

// Down stops the sandbox and keeps its disk. It reports whether it was running or suspended.
func (s *Sandbox) Down(ctx context.Context, opts StopOptions) (wasUp bool, _ error) {
	lock, err := s.lockExisting(ctx)
	if err != nil {
		return false, err
	}
	defer lock.Release()
	s.m.Home.SpendReserve()
	was := s.probe(ctx)
	r, _ := s.dir.Read() // one that cannot be read must still stop
	if r.IsSnapshot && was.IsDown() {
		return false, nil
	}
	if was == control.Suspended {
		// Its processes get to end as they would have. If they cannot, the disk is still whole.
		if _, err := s.resume(ctx, nil, lock); err != nil {
			s.warnf("%s cannot be resumed to shut it down (%v); its files are intact", s.Name(), err)
			if err := s.dir.Live().DropRAM(); err != nil {
				return true, err
			}
		}
	}
	err = s.stopAndSave(ctx, control.StopRequest{}, lock)
	return was != control.Stopped, cmp.Or(err, s.m.pushMemory(ctx, r.Memory, opts))
}

// stop returns once nothing of the sandbox runs, and warns of what was lost. The caller has the name lock.
func (s *Sandbox) stop(ctx context.Context, req control.StopRequest) (control.StopReply, error) {
	reply, err := s.client().Stop(ctx, req)
	if reply.Unclean != "" && !req.Discard {
		s.warnf("%s did not shut down cleanly (%s); what it had not yet written to disk is lost", s.Name(), reply.Unclean)
	}
	for _, why := range reply.Unsaved {
		s.warnf("%s", why)
	}
	return reply, err
}

// stopAndSave is stop that fails unless the vault then has all the guest's notes.
// A sandbox that was suspended or has crashed is started to get at them.
func (s *Sandbox) stopAndSave(ctx context.Context, req control.StopRequest, lock state.Lock) error {
	r, _ := s.dir.Read() // one that cannot be read must still stop
	if !r.HasMemory() || req.NoSave {
		_, err := s.stop(ctx, req)
		return err
	}
	now := s.probe(ctx)
	if now == control.Unresponsive {
		if _, err := s.stop(ctx, req); err != nil {
			return err
		}
	}
	if now != control.Running {
		if err := s.dir.WaitStopped(ctx); err != nil || s.dir.Live().IsMemorySaved() {
			return err
		}
		if err := s.startOffline(ctx, r, lock); err != nil {
			return errUnsaved(r, err)
		}
	}
	reply, err := s.stop(ctx, req)
	if err != nil {
		return err
	}
	return s.m.checkSaved(r, reply)
}
