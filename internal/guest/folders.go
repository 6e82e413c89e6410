package guest

import (
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/guest/folderfs"
	"github.com/sandbox/sandbox/internal/wire"
)

// folderTimeout bounds init's waits for what goes on in a live folder.
const folderTimeout = 10 * time.Second

// folders is init's part in live folders. Until the first is shared it costs nothing.
type folders struct {
	mounts folderfs.Table
	// self is the command that runs this binary, once there may be a live folder.
	self atomic.Pointer[[]string]
}

func (g *initState) offerFolders(services wire.Mux, self func() ([]string, error)) {
	wire.ShareFolder.Handle(services, func(s *wire.Stream, folder wire.Folder) (wire.None, error) {
		if g.folders.self.Load() == nil {
			command, err := self()
			if err != nil {
				return wire.None{}, err
			}
			// With this lock held, no command is between reading self and its exec.
			g.starting.Lock()
			g.folders.self.Store(&command)
			g.starting.Unlock()
		}
		who, _ := lookUp(wire.User) // else root
		return wire.None{}, g.folders.mounts.Share(s, folder, who.credential.Uid, who.credential.Gid)
	})
	wire.KeepFolders.Handle(services, func(_ *wire.Stream, keep []wire.Folder) (wire.None, error) {
		g.folders.mounts.Keep(keep)
		return wire.None{}, nil
	})
}

// refresh lets a command that is about to start see what the host has just changed.
func (f *folders) refresh() {
	if f.self.Load() == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.mounts.Refresh()
	}()
	select {
	case <-done:
	case <-time.After(folderTimeout):
	}
}

// settle waits until the commands that are being frozen have left the kernel.
// A request that is saved without its answer would be carried out twice.
func (f *folders) settle(groups []cgroup) {
	if f.self.Load() == nil {
		return
	}
	for _, g := range groups {
		g.waitFor("frozen 1", folderTimeout)
	}
	f.mounts.DoubtLocks()
}
