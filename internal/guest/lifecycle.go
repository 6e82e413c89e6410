package guest

import (
	"errors"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// shutdownGrace is how long processes get to end by themselves.
const shutdownGrace = 5 * time.Second

func (g *initState) setup(_ *wire.Stream, req wire.SetupRequest) (wire.None, error) {
	err := errors.Join(setClock(time.Unix(0, req.Now)), reseed(req.Entropy), unix.Sethostname([]byte(req.Hostname)))
	if err == nil && !g.hasRoot {
		g.hasRoot, err = true, g.findRoot(req)
	}
	if err == nil {
		err = g.thaw()
	}
	if err == nil {
		err = g.mountReadOnly(req.Layers, req.ReadOnly)
	}
	if err == nil && !req.Scratch {
		g.disk.keepFlushed(req.Volatile)
		// A full disk must not keep out the user who comes to clean it up.
		if err := writeIdentity(req.Hostname, req.MachineID); err != nil {
			log.Print(err)
		}
	}
	if err == nil && req.Modules {
		if err := g.modules.listen(g.self); err != nil {
			log.Print(err)
		}
	}
	return wire.None{}, err
}

func (g *initState) findRoot(req wire.SetupRequest) error {
	if g.systemd != nil {
		return g.takeOver(req)
	}
	if err := g.mountRoot(req); err != nil || !req.Systemd {
		return err
	}
	return g.handOver(req)
}

func setClock(now time.Time) error {
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}

func stepClock(_ *wire.Stream, step time.Duration) (time.Time, error) {
	if step != 0 {
		if err := setClock(time.Now().Add(step)); err != nil {
			return time.Time{}, err
		}
	}
	return time.Now(), nil
}

// reseed mixes the host's entropy into the kernel's generator and rekeys it,
// so that no two guests share a random number, whatever state they share.
func reseed(entropy []byte) error {
	f, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.Write(entropy)
	fd := int(f.Fd())
	return errors.Join(err, unix.IoctlSetPointerInt(fd, unix.RNDADDTOENTCNT, 8*len(entropy)), unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0))
}

// writeIdentity puts right the files that say which machine this is.
func writeIdentity(hostname, machineID string) error {
	const ours = "127.0.1.1\t"
	return errors.Join(
		rewrite("/etc/hostname", func(string) string { return hostname + "\n" }),
		rewrite("/etc/machine-id", func(string) string { return machineID + "\n" }),
		rewrite("/etc/hosts", func(hosts string) string {
			others := slices.DeleteFunc(strings.SplitAfter(hosts, "\n"), func(line string) bool { return strings.HasPrefix(line, ours) })
			return ours + hostname + "\n" + strings.Join(others, "")
		}),
	)
}

// rewrite changes a small file in place, which needs no new block and, unlike a
// rename, makes ext4 flush nothing while the host is waiting.
func rewrite(name string, change func(old string) string) error {
	old, _ := os.ReadFile(name)
	text := change(string(old))
	if text == string(old) {
		return nil
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.WriteString(text); err == nil && len(text) < len(old) {
		err = f.Truncate(int64(len(text)))
	}
	return errors.Join(err, f.Close())
}

func (g *initState) load(*wire.Stream, wire.None) (time.Duration, error) {
	return cpuTime(g.groups.workload()), nil
}

func (g *initState) shutdown(*wire.Stream, wire.None) (wire.None, error) {
	g.docker.stop()
	if g.systemd != nil {
		g.stopServices()
	}
	_ = unix.Kill(-1, unix.SIGTERM)
	_ = unix.Kill(-1, unix.SIGCONT) // or a stopped job would not hear it
	g.hangUp()
	if !g.groups.waitIdle(shutdownGrace) {
		_ = unix.Kill(-1, unix.SIGKILL)
		g.groups.waitIdle(killTimeout)
	}
	return wire.None{}, g.disk.freeze()
}
