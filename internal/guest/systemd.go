package guest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	unitDir     = "/run/systemd/system/"
	serviceName = "sandbox-agent.service"
	haltTarget  = "sandbox-halt.target"
	initScope   = cgroup(cgroupRoot + "/init.scope")
	// handedDisk is where the writable disk stays mounted until the service has opened it.
	handedDisk = "/run/sandbox/disk"
	// environmentFile has what the host adds to a command's environment, for what systemd starts.
	environmentFile = "/run/sandbox/environment"

	// serviceGrace is how long services get to stop.
	serviceGrace = 30 * time.Second
)

//go:embed sandbox-agent.service
var serviceUnit string

// maskedUnits need what a microVM lacks, do what the host does, or would hide the disk's /tmp.
var maskedUnits = []string{
	"getty.target", "serial-getty@.service", "console-getty.service", "systemd-firstboot.service",
	"modprobe@.service", "systemd-modules-load.service", "proc-sys-fs-binfmt_misc.automount", "systemd-remount-fs.service",
	"systemd-networkd-wait-online.service", "systemd-random-seed.service", "systemd-timesyncd.service", "tmp.mount",
}

// handOver makes systemd PID 1, with this binary as a service of it. The host
// loses its session, and calls Setup again. It returns only if it fails.
func (g *initState) handOver(req wire.SetupRequest) error {
	programs := wire.SystemdPaths
	at := slices.IndexFunc(programs, func(name string) bool { return unix.Access(name, unix.X_OK) == nil })
	if at < 0 {
		return wire.ErrNoSystemd
	}
	self, err := g.self()
	if err != nil {
		return err
	}
	if err := writeIdentity(req.Hostname, req.MachineID); err != nil {
		log.Print(err)
	}
	command := strings.Join(slices.Concat(self, []string{wire.ServiceRole, os.Getenv(wire.LinkVariable)}), " ")
	// Firecracker ends at a reboot, and would idle for ever after a poweroff.
	const reboot = "[Unit]\nSuccessAction=reboot-force\n"
	files := map[string]string{
		serviceName: serviceUnit + "ExecStart=" + command + "\n",
		// It is reached once sysinit.target has stopped, and so every service that comes after that.
		haltTarget: "[Unit]\nDescription=No service but the sandbox's init\nDefaultDependencies=no\nAllowIsolate=yes\nAfter=sysinit.target\n",
		"systemd-poweroff.service.d/sandbox.conf": reboot,
		"systemd-halt.service.d/sandbox.conf":     reboot,
	}
	links := map[string]string{"sysinit.target.wants/" + serviceName: unitDir + serviceName}
	for _, unit := range maskedUnits {
		links[unit] = os.DevNull
	}
	for name, text := range files {
		err = errors.Join(err, os.MkdirAll(path.Dir(unitDir+name), 0o755), os.WriteFile(unitDir+name, []byte(text), 0o644))
	}
	for name, target := range links {
		err = errors.Join(err, os.MkdirAll(path.Dir(unitDir+name), 0o755), os.Symlink(target, unitDir+name))
	}
	if err := errors.Join(err, os.Remove(string(g.groups.all))); err != nil {
		return err
	}
	return os.NewSyscallError("exec systemd", syscall.Exec(programs[at], programs[at:at+1], nil))
}

// Service is the main function of wire.ServiceRole.
func Service(link string) int {
	log.SetFlags(0)
	log.SetPrefix("init: ")
	log.Print(runService(link))
	return 1
}

func runService(link string) error {
	if err := seal(); err != nil {
		return err
	}
	// A group that hands controllers down may hold no process itself.
	const home = cgroup(cgroupRoot + "/" + serviceName)
	if err := errors.Join(os.Mkdir(string(home)+"/agent", 0o755), (home+"/agent").set("cgroup.procs", "0")); err != nil {
		return err
	}
	g, err := newInitState(home, sync.OnceValues(exposedSelf))
	if err != nil {
		return err
	}
	if err := g.children.shield(); err != nil {
		return err
	}
	g.systemd, g.desktop.settled = &systemd{}, make(chan struct{})
	accept, err := listen(link)
	if err != nil {
		return err
	}
	return g.serve(accept)
}

// takeOver is the service's counterpart of mountRoot.
func (g *initState) takeOver(req wire.SetupRequest) error {
	go g.desktop.watchStart()
	return errors.Join(g.disk.open(handedDisk), dropOldSystems(handedDisk, req.Mounts), unix.Unmount(handedDisk, unix.MNT_DETACH))
}

// systemd is what init keeps when it runs as a service of systemd.
type systemd struct {
	booted  atomic.Bool
	sharing sync.Mutex
}

func (g *initState) awaitBoot(s *wire.Stream, _ wire.None) (wire.None, error) {
	ctx := untilHangUp(s)
	if err := g.docker.await(ctx); err != nil || g.systemd == nil || g.systemd.booted.Load() {
		return wire.None{}, err
	}
	// It fails if any unit has, which need not keep the others from use.
	_ = g.systemctl(ctx, "is-system-running", "--wait")
	select {
	case <-g.desktop.settled:
		g.systemd.booted.Store(ctx.Err() == nil)
		return wire.None{}, g.desktop.startErr
	case <-ctx.Done():
		return wire.None{}, ctx.Err()
	}
}

// stopServices leaves systemd with nothing that it would restart.
func (g *initState) stopServices() {
	ctx, cancel := context.WithTimeout(context.Background(), serviceGrace)
	defer cancel()
	if err := g.systemctl(ctx, "isolate", haltTarget); err != nil {
		log.Print(err)
	}
	_ = initScope.set("cgroup.freeze", "1")
}

func (g *initState) systemctl(ctx context.Context, args ...string) error {
	program, err := findProgram("systemctl", []string{"PATH=/usr/bin:/bin"}, "/")
	if err != nil {
		return err
	}
	pid, ended, err := g.children.start(program, slices.Concat([]string{program, "--quiet"}, args), &syscall.ProcAttr{Dir: "/", Files: []uintptr{0, 1, 2}})
	if err != nil {
		return err
	}
	select {
	case status := <-ended:
		if status.ExitStatus() != 0 {
			return fmt.Errorf("systemctl %s failed", args[0])
		}
		return nil
	case <-ctx.Done():
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return fmt.Errorf("systemctl %s: %w", args[0], ctx.Err())
	}
}

// shareEnvironment writes environmentFile, which both sh and EnvironmentFile= can read.
func (g *initState) shareEnvironment() {
	if g.systemd == nil {
		return
	}
	g.systemd.sharing.Lock()
	defer g.systemd.sharing.Unlock()
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	var text strings.Builder
	for _, entry := range slices.Concat(g.harness.environment(), g.network.environment()) {
		// EnvironmentFile= cannot add to the PATH, so pathScript has that.
		if key, value, _ := strings.Cut(entry, "="); key != "PATH" {
			fmt.Fprintf(&text, "%s=\"%s\"\n", key, quoted.Replace(value))
		}
	}
	if err := rewrite(environmentFile, func(string) string { return text.String() }); err != nil {
		log.Print(err)
	}
}
