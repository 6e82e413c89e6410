package guest

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/workcopy"
	"github.com/sandbox/sandbox/internal/wire"
)

// offerWorkspace has a process of its own answer each call, so that a huge
// project cannot take init's memory, and so that it may run git.
func offerWorkspace(services wire.Mux, c *children, self func() ([]string, error)) *standby {
	helpers := &standby{isKept: true, setting: workspaceSetting, start: func(s helperSetting) (helper, error) {
		return startHelper(c, self, wire.WorkspaceRole, slices.Clone(s.env), &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: s.uid, Gid: s.gid},
			// What it makes belongs to the owner, but what sudo made is no obstacle.
			// A lease tells whether a process is writing to a file.
			AmbientCaps: []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_LEASE},
		})
	}}
	wire.RelayWorkspace(services, helpers.open)
	workcopy.OfferHashFiles(services, wire.Workspace)
	return helpers
}

func workspaceSetting() (helperSetting, error) {
	who, _ := lookUp(wire.User)
	return settingOfOwner(wire.Workspace, environment(who, wire.Command{}))
}
