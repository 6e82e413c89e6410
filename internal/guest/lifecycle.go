package guest

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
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

func (a *agent) setup(_ *wire.Stream, req wire.SetupRequest) (wire.None, error) {
	err := errors.Join(setClock(req.Now), reseed(req.Entropy), unix.Sethostname([]byte(req.Hostname)))
	if err == nil {
		err = a.mountRoot(req.Layers, req.Scratch)
	}
	if err == nil && !req.Scratch {
		// A full disk must not keep out the user who comes to clean it up.
		if err := writeIdentity(req.Hostname); err != nil {
			log.Print(err)
		}
	}
	return wire.None{}, err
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

// writeIdentity gives a root that last ran under another name, or under none,
// this machine's name and a machine-id of its own.
func writeIdentity(hostname string) error {
	if old, _ := os.ReadFile("/etc/hostname"); string(old) == hostname+"\n" {
		return nil
	}
	const ours = "127.0.1.1\t"
	hosts, _ := os.ReadFile("/etc/hosts")
	others := slices.DeleteFunc(strings.SplitAfter(string(hosts), "\n"), func(line string) bool { return strings.HasPrefix(line, ours) })
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	for _, file := range [][2]string{
		{"/etc/hosts", ours + hostname + "\n" + strings.Join(others, "")},
		{"/etc/machine-id", hex.EncodeToString(id) + "\n"},
		{"/etc/hostname", hostname + "\n"},
	} {
		if err := os.WriteFile(file[0]+".new", []byte(file[1]), 0o644); err != nil {
			return err
		}
		if err := os.Rename(file[0]+".new", file[0]); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) shutdown(*wire.Stream, wire.None) (wire.None, error) {
	// Interactive shells heed only a hang-up, and stopped jobs only SIGCONT.
	for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGCONT} {
		_ = unix.Kill(-1, sig)
	}
	if !a.groups.all.waitEmpty(shutdownGrace) {
		_ = unix.Kill(-1, unix.SIGKILL)
		a.groups.all.waitEmpty(killPatience)
	}
	if a.disk == nil {
		unix.Sync()
		return wire.None{}, nil
	}
	// Freezing leaves ext4 as clean as unmounting, which the root cannot be.
	const freeze = 0xC0045877 // FIFREEZE
	if err := unix.IoctlSetInt(int(a.disk.Fd()), freeze, 0); err != nil {
		return wire.None{}, fmt.Errorf("flush the disk: %w", err)
	}
	return wire.None{}, nil
}
