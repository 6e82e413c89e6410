package guest

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/cmdline"
	"github.com/sandbox/sandbox/internal/guest/modprobe"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

const modprobeScript = "/run/sandbox/modprobe"

// modules loads kernel modules as they are wanted. The host has them all.
type modules struct {
	// calls are the host's calls of wire.Modules. Whoever takes one closes its done.
	calls       chan moduleCall
	isListening bool
}

type moduleCall struct {
	*wire.Stream
	done chan struct{}
}

func (m *modules) offer(services wire.Mux) {
	m.calls = make(chan moduleCall)
	wire.Modules.Handle(services, func(s *wire.Stream, _ wire.None) (wire.None, error) {
		call := moduleCall{s, make(chan struct{})}
		m.calls <- call
		<-call.done
		return wire.None{}, nil
	})
}

// listen becomes the modprobe of the kernel and of the PATH.
func (m *modules) listen(self func() ([]string, error)) error {
	if m.isListening {
		return nil
	}
	command, err := self()
	if err != nil {
		return err
	}
	listener, err := unixsock.Listen(modprobe.Socket)
	if err != nil {
		return err
	}
	m.isListening = true
	go acceptForever(listener, func(caller *net.UnixConn) { go m.answer(caller) })
	return errors.Join(
		os.Chmod(modprobe.Socket, 0o600),
		os.WriteFile(modprobeScript, []byte(roleScript(command, modprobe.Role)), 0o755),
		os.WriteFile("/proc/sys/kernel/modprobe", []byte(modprobeScript), 0),
		linkIfFree(modprobeScript, "/usr/local/sbin/modprobe"),
		// Opening it is what asks for its module.
		unix.Mknod("/dev/loop-control", unix.S_IFCHR|0o600, int(unix.Mkdev(10, 237))),
	)
}

func acceptForever(listener *net.UnixListener, take func(*net.UnixConn)) {
	for {
		if caller, err := listener.AcceptUnix(); err == nil {
			take(caller)
		} else {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

func (m *modules) answer(caller *net.UnixConn) {
	defer caller.Close()
	request, _ := io.ReadAll(caller)
	flags := pflag.NewFlagSet("modprobe", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	all, remove, quiet := flags.BoolP("all", "a", false, ""), flags.BoolP("remove", "r", false, ""), flags.BoolP("quiet", "q", false, "")
	flags.BoolP("verbose", "v", false, "")
	flags.BoolP("use-blacklist", "b", false, "")
	err := flags.Parse(cmdline.Split(request))
	switch names := flags.Args(); {
	case err != nil || len(names) == 0:
		err = errors.New("it takes a name and parameters, or -a or -r and names")
	case *remove:
		for _, name := range names {
			err = errors.Join(err, unload(name))
		}
	case *all:
		for _, name := range names {
			err = errors.Join(err, m.load(name, ""))
		}
	default:
		err = m.load(names[0], strings.Join(names[1:], " "))
	}
	switch {
	case err == nil:
		_, _ = caller.Write([]byte{0})
	case *quiet:
		_, _ = caller.Write([]byte{1})
	default:
		_, _ = fmt.Fprintf(caller, "\x01modprobe: %v\n", err)
	}
}

// load has let go of the host by the time that it loads a module, which may ask for another.
func (m *modules) load(name, parameters string) error {
	found, err := m.fetch(name)
	if err != nil {
		return err
	}
	// An alias can name several drivers, of which only some suit the processor.
	var failures error
	for _, module := range found {
		var own string
		if module.IsAsked {
			own = parameters
		}
		switch err := unix.InitModule(module.Content, own); {
		case err != nil && !errors.Is(err, unix.EEXIST):
			failures = errors.Join(failures, fmt.Errorf("load %s: %w", module.Name, err))
		case module.IsAsked && module.Name == found[len(found)-1].Name:
			return nil
		}
	}
	return failures
}

func (m *modules) fetch(name string) ([]wire.Module, error) {
	var system unix.Utsname
	_ = unix.Uname(&system)
	wish := wire.ModuleWish{Name: name, Release: unix.ByteSliceToString(system.Release[:])}
	loaded, _ := os.ReadFile("/proc/modules")
	for line := range strings.Lines(string(loaded)) {
		// One that is still loading is sent again, so that this caller waits for it too.
		if name, _, _ := strings.Cut(line, " "); strings.Contains(line, " Live ") {
			wish.Loaded = append(wish.Loaded, name)
		}
	}
	for {
		call := <-m.calls
		var found []wire.Module
		err := wire.SendJSON(call.Stream, wire.Data, wish)
		if err == nil {
			found, err = wire.ReceiveModules(call.Stream)
		}
		// A lost call is from before a suspend, and the next host's will come.
		if close(call.done); !errors.Is(err, wire.ErrLost) {
			return found, err
		}
	}
}

func unload(name string) error {
	if err := unix.DeleteModule(strings.ReplaceAll(name, "-", "_"), unix.O_NONBLOCK); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove %s: %w", name, err)
	}
	return nil
}
