package sandbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	mountTimeout = time.Minute
	// remountPause keeps a guest that drops a folder at once from keeping us busy.
	remountPause = time.Second
)

var (
	// setMountsService makes these the live folders, and tries again any that failed.
	setMountsService = wire.Service[[]spec.Mount, []MountStatus]{Name: "set-mounts"}
	mountsService    = wire.Service[wire.None, []MountStatus]{Name: "mounts"}
)

// liveFolders is what a supervisor shares with its guest.
type liveFolders struct {
	guest    *machine.Machine
	changing sync.Mutex
	stops    map[spec.Mount]func()
	status   atomic.Pointer[[]MountStatus]
}

// attachMounts precedes all that writes in the guest, which could wait for a
// folder. It fails no boot: one that has gone must not cost a suspended guest its processes.
func (s *supervisor) attachMounts(guest *machine.Machine, l launch) {
	s.folders.guest, s.folders.stops = guest, map[spec.Mount]func(){}
	s.folders.status.Store(&[]MountStatus{})
	switch {
	case len(l.Record.Mounts) > 0:
		s.setMounts(l.Record.Mounts)
	case l.Restore == s.dir.live().ram():
		// Saved RAM may have folders that were taken away since. Nothing need wait to hear that.
		s.folders.changing.Lock()
		go func() {
			defer s.folders.changing.Unlock()
			s.keepFolders(nil)
		}()
	}
}

func (s *supervisor) offerMounts(services wire.Mux) {
	setMountsService.Handle(services, func(_ *wire.Stream, mounts []spec.Mount) ([]MountStatus, error) { return s.setMounts(mounts), nil })
	mountsService.Handle(services, func(*wire.Stream, wire.None) ([]MountStatus, error) { return *s.folders.status.Load(), nil })
}

// setMounts takes access away first, which needs no help from the guest.
func (s *supervisor) setMounts(mounts []spec.Mount) []MountStatus {
	f := &s.folders
	f.changing.Lock()
	defer f.changing.Unlock()
	for m, stop := range f.stops {
		if !slices.Contains(mounts, m) {
			stop()
			delete(f.stops, m)
		}
	}
	s.keepFolders(mounts)
	status, working := make([]MountStatus, len(mounts)), []spec.Mount{}
	for i, m := range mounts {
		if status[i].Mount = m; f.stops[m] == nil {
			stop, err := s.share(m)
			if err != nil {
				s.log.Printf("could not mount %s: %v", m.Guest, err)
				status[i].Problem = err.Error()
				continue
			}
			f.stops[m] = stop
		}
		working = append(working, m)
	}
	if len(working) < len(mounts) {
		s.keepFolders(working) // or processes would wait for the others
	}
	f.status.Store(&status)
	return status
}

func (s *supervisor) keepFolders(mounts []spec.Mount) {
	var folders []wire.Folder
	for _, m := range mounts {
		folders = append(folders, folder.ForGuest(m))
	}
	ctx, cancel := context.WithTimeout(context.Background(), mountTimeout)
	defer cancel()
	_, _ = wire.KeepFolders.Call(ctx, s.folders.guest.Open, folders) // what it keeps is no longer served
}

// share returns once the guest has mounted m. It serves m until stop or the end
// of the VM, whatever signal comes: a guest that shuts down still writes. That is
// no activity, so a mount keeps no sandbox from being idle.
func (s *supervisor) share(m spec.Mount) (stop func(), err error) {
	ctx, stop := context.WithCancel(context.Background())
	first := make(chan error, 1)
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	go func() {
		// The guest's server can be killed, and is then started again.
		for {
			report(folder.Share(ctx, s.folders.guest.Open, m, s.log, func() { report(nil) }))
			select {
			case <-time.After(remountPause):
			case <-ctx.Done():
				return
			case <-s.folders.guest.Lost():
				return
			}
		}
	}()
	select {
	case err = <-first:
	case <-time.After(mountTimeout):
		err = errors.New("the guest did not answer")
	}
	if err != nil {
		stop()
	}
	return stop, err
}
