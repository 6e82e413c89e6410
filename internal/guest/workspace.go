package guest

import (
	"context"
	"io/fs"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/workcopy"
	"github.com/sandbox/sandbox/internal/wire"
)

// offerWorkspace has a process of its own answer each call, so that a huge
// project cannot take init's memory, and so that it may run git.
func offerWorkspace(services wire.Mux, c *children, self func() ([]string, error)) {
	wire.RelayWorkspace(services, func(context.Context) (net.Conn, error) {
		var owner unix.Stat_t
		if err := unix.Stat(wire.Workspace, &owner); err != nil {
			return nil, &fs.PathError{Op: "stat", Path: wire.Workspace, Err: err}
		}
		who, _ := lookUp(wire.User)
		return startHelper(c, self, wire.WorkspaceRole, environment(who, wire.Command{}), &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid},
			// What it makes belongs to the owner, but what sudo made is no obstacle.
			// A lease tells whether a process is writing to a file.
			AmbientCaps: []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_LEASE},
		})
	})
	workcopy.OfferHashFiles(services, wire.Workspace)
}
