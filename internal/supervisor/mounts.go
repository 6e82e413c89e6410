package supervisor

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	mountTimeout = time.Minute
	// remountPause keeps a guest that drops a folder at once from keeping us busy.
	remountPause = time.Second
)

// liveFolders is the feature that shares folders of the host with the guest.
type liveFolders struct {
	base
	changing sync.Mutex
	stops    map[spec.Mount]func()
	status   atomic.Pointer[[]control.MountStatus]
}

// Start fails no boot: a folder that has gone must not cost a suspended guest its processes.
func (f *liveFolders) Start(_ context.Context, _ control.Live, services wire.Mux) error {
	f.stops = map[spec.Mount]func(){}
	f.status.Store(&[]control.MountStatus{})
	switch l := f.s.launch; {
	case len(l.Record.Mounts) > 0:
		f.set(l.Record.Mounts)
	case l.Restore == f.s.dir.Live().RAM():
		// Saved RAM may have folders that were taken away since. Nothing need wait for the guest to drop them.
		f.changing.Lock()
		go func() {
			defer f.changing.Unlock()
			f.unmountAllBut(nil)
		}()
	}
	control.SetMounts.Handle(services, func(_ *wire.Stream, mounts []spec.Mount) ([]control.MountStatus, error) { return f.set(mounts), nil })
	control.Mounts.Handle(services, func(*wire.Stream, wire.None) ([]control.MountStatus, error) { return *f.status.Load(), nil })
	return nil
}

// set takes access away first, which needs no help from the guest.
func (f *liveFolders) set(mounts []spec.Mount) []control.MountStatus {
	f.changing.Lock()
	defer f.changing.Unlock()
	for m, stop := range f.stops {
		if !slices.Contains(mounts, m) {
			stop()
			delete(f.stops, m)
		}
	}
	f.unmountAllBut(mounts)
	status, working := make([]control.MountStatus, len(mounts)), []spec.Mount{}
	for i, m := range mounts {
		if status[i].Mount = m; f.stops[m] == nil {
			stop, err := f.share(m)
			if err != nil {
				f.s.log.Printf("could not mount %s: %v", m.Guest, err)
				status[i].Problem = err.Error()
				continue
			}
			f.stops[m] = stop
		}
		working = append(working, m)
	}
	if len(working) < len(mounts) {
		f.unmountAllBut(working) // or processes would wait for the others
	}
	f.status.Store(&status)
	return status
}

func (f *liveFolders) unmountAllBut(mounts []spec.Mount) {
	var folders []wire.Folder
	for _, m := range mounts {
		folders = append(folders, folder.ForGuest(m))
	}
	ctx, cancel := context.WithTimeout(context.Background(), mountTimeout)
	defer cancel()
	_, _ = wire.KeepFolders.Call(ctx, f.s.machine.Open, folders) // what it keeps is no longer served
}

// share returns once the guest has mounted m. It serves m until stop or the end
// of the VM, whatever signal comes: a guest that shuts down still writes. That is
// no activity, so a mount keeps no sandbox from being idle.
func (f *liveFolders) share(m spec.Mount) (stop func(), err error) {
	ctx, stop := context.WithCancel(context.Background())
	first := make(chan error, 1)
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	go func() {
		// A folder that root unmounts in the guest is mounted again.
		for {
			report(folder.Share(ctx, f.s.machine.Open, m, f.s.log, func() { report(nil) }))
			select {
			case <-time.After(remountPause):
			case <-ctx.Done():
				return
			case <-f.s.machine.Lost():
				return
			}
		}
	}()
	select {
	case err = <-first:
	case <-time.After(mountTimeout):
		err = errNoAnswer
	}
	if err != nil {
		stop()
	}
	return stop, err
}
