// Package guest is what runs inside the VM, as PID 1.
//
// It boots in two stages. First it waits in the initramfs, knowing nothing of
// any sandbox and having touched no drive. Then the host's Setup call tells it
// who it is and what to mount, and whether to make way for systemd, under which
// it starts anew as a service.
package guest

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// IsInit reports whether this process is the init of one of our VMs.
func IsInit() bool { return os.Getpid() == 1 && os.Getenv(wire.LinkVariable) != "" }

// Main runs the guest. It does not return.
func Main() {
	log.SetFlags(0)
	log.SetPrefix("init: ")
	log.Print(run())
	// Exiting would bury the message under a kernel panic. A reboot ends the VMM.
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1)
	unix.Sync()
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	os.Exit(1)
}

// initState is the state that outlives any one session with the host.
type initState struct {
	children  *children
	groups    *cgroups
	processes processTable
	agent     agentJob
	disk      disk
	folders   folders
	network   network
	harness   harness
	desktop   desktop
	resident  resident
	modules   modules
	docker    dockerDaemon
	systemd   *systemd // nil while this process is PID 1
	// self returns the command that runs this binary.
	self    func() ([]string, error)
	hasRoot bool
	halted  atomic.Bool // between a freeze and its thaw
	// starting is held while halted too: a fork into a frozen cgroup would stop
	// the thread that forks, and with it this process.
	starting sync.Mutex
	// hangUp closes hungUp, which ends the commands that have a terminal: an
	// interactive shell ignores SIGTERM.
	hungUp chan struct{}
	hangUp func()

	hasReadOnly bool
}

// Listen readies the guest's devices and returns the source of the host's connections.
func Listen() (func() (io.ReadWriteCloser, error), error) {
	if err := errors.Join(mountAll(kernelMounts), populateDev(), loadBootModules()); err != nil {
		return nil, err
	}
	return listen(os.Getenv(wire.LinkVariable))
}

func run() error {
	if err := errors.Join(seal(), raiseLoopback()); err != nil {
		return err
	}
	accept, err := Listen()
	if err != nil {
		return err
	}
	self, err := keepSelf()
	if err != nil {
		return err
	}
	g, err := newInitState(cgroupRoot, self)
	if err != nil {
		return err
	}
	return g.serve(accept)
}

// newInitState returns a state that keeps its commands below the cgroup home.
func newInitState(home cgroup, self func() ([]string, error)) (*initState, error) {
	groups, err := newCgroups(home)
	g := &initState{children: reapChildren(), groups: groups, self: self, hungUp: make(chan struct{})}
	g.hangUp = sync.OnceFunc(func() { close(g.hungUp) })
	g.network.changed, g.harness.changed = g.shareEnvironment, g.shareEnvironment
	g.network.setUpDocker = g.setUpDocker
	return g, err
}

func (g *initState) serve(accept acceptFunc) error {
	// Init mostly passes bytes from one goroutine to the next. With more processors each such step
	// wakes another thread, and in a VM that costs more than the step.
	runtime.GOMAXPROCS(1)
	services := wire.Mux{}
	wire.Setup.Handle(services, g.setup)
	wire.Clock.Handle(services, stepClock)
	wire.Flush.Handle(services, g.flush)
	wire.Writes.Handle(services, watchWrites)
	wire.Load.Handle(services, g.load)
	wire.Shutdown.Handle(services, g.shutdown)
	wire.Exec.Handle(services, g.exec)
	wire.Processes.Handle(services, g.processes.list)
	wire.Attach.Handle(services, g.processes.attach)
	wire.Kill.Handle(services, g.processes.kill)
	wire.AwaitAgent.Handle(services, g.agent.await)
	wire.Resident.Handle(services, g.joinResident)
	wire.Put.Handle(services, g.put)
	wire.Get.Handle(services, get)
	wire.SetUpHarness.Handle(services, g.harness.setUp)
	g.network.offer(services)
	g.modules.offer(services)
	g.offerE2B(services)
	wire.Changes.Handle(services, g.changes)
	offerStandBy(services, offerWorkspace(services, g.children, g.self), offerMemory(services, g.children, g.self))
	offerSSH(services, g.self)
	offerTools(services, g.self)
	g.offerFolders(services, g.self)
	wire.Booted.Handle(services, g.awaitBoot)
	g.desktop.offer(services)
	g.offerFiles(services, g.self)
	return wire.Serve(accept, services)
}

func loadBootModules() error {
	// Drives stay unprobed until Setup, so that it can be given any.
	if err := os.WriteFile(virtioBus+"drivers_autoprobe", []byte("0"), 0); err != nil {
		return err
	}
	modules, err := filepath.Glob(wire.ModuleDir + "/*")
	if err != nil {
		return err
	}
	for _, module := range modules {
		f, err := os.Open(module)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.FinitModule(int(f.Fd()), "", 0), f.Close()); err != nil {
			return fmt.Errorf("load %s: %w", module, err)
		}
	}
	return errors.Join(os.RemoveAll(wire.ModuleDir), probeAllButDrives())
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("raise lo", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo))
}
