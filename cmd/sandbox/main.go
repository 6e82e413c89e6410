// Sandbox gives a coding agent a disposable computer. One binary plays every
// role, and main only picks it.
package main

import (
	"os"

	"github.com/sandbox/sandbox/internal/cli"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/guest"
	"github.com/sandbox/sandbox/internal/guest/docker"
	"github.com/sandbox/sandbox/internal/guest/fileserver"
	"github.com/sandbox/sandbox/internal/guest/launch"
	"github.com/sandbox/sandbox/internal/guest/memoryclone"
	"github.com/sandbox/sandbox/internal/guest/modprobe"
	"github.com/sandbox/sandbox/internal/guest/toolsmcp"
	"github.com/sandbox/sandbox/internal/guest/workcopy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spare"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/supervisor"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

func main() {
	switch {
	case guest.IsInit():
		guest.Main()
	case len(os.Args) == 3 && os.Args[1] == wire.ServiceRole:
		os.Exit(guest.Service(os.Args[2]))
	case os.Args[0] == control.SupervisorName && len(os.Args) == 2:
		actions := supervisor.Actions{Resume: sandbox.ResumeLocked, SyncWatched: sandbox.SyncWatched, FinishTry: sandbox.FinishTry, CountWork: sandbox.CountWork}
		os.Exit(supervisor.Main(state.Dir(os.Args[1]), config.ProcessEnv(), actions))
	case len(os.Args) == 2 && os.Args[1] == wire.MemoryRole:
		os.Exit(memoryclone.Main())
	case len(os.Args) == 2 && os.Args[1] == wire.WorkspaceRole:
		os.Exit(workcopy.Answer())
	case len(os.Args) == 2 && os.Args[1] == wire.FilesRole:
		os.Exit(fileserver.Answer())
	case len(os.Args) == 2 && os.Args[1] == wire.SFTPRole:
		os.Exit(guest.ServeSFTP())
	case len(os.Args) == 2 && os.Args[1] == docker.DaemonRole:
		os.Exit(docker.Daemon())
	case len(os.Args) > 2 && os.Args[1] == docker.RuntimeRole:
		os.Exit(docker.Runtime(os.Args[3:]))
	case os.Args[0] == spare.RecyclerName && len(os.Args) == 4:
		if spare.Recycle(os.Args[1], os.Args[2], os.Args[3]) != nil {
			os.Exit(1)
		}
	case len(os.Args) > 3 && os.Args[1] == toolcall.Role && os.Args[3] == toolcall.MCPFlag:
		os.Exit(toolsmcp.Main(toolcall.Socket, os.Args[4:]))
	// These get here only without /proc: their packages' init functions come first.
	case len(os.Args) > 4 && os.Args[1] == launch.Role:
		os.Exit(launch.Main(os.Args[2], os.Args[3], os.Args[4:]))
	case len(os.Args) > 2 && os.Args[1] == toolcall.Role:
		os.Exit(toolcall.Main(toolcall.Socket, os.Args[3:]))
	case len(os.Args) > 2 && os.Args[1] == modprobe.Role:
		os.Exit(modprobe.Main(os.Args[3:]))
	default:
		os.Exit(cli.Main(os.Args[1:]))
	}
}
