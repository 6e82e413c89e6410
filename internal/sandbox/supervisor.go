package sandbox

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// shutdownTimeout is how long a guest gets to flush its disk.
const shutdownTimeout = time.Minute

// The supervisor's own services.
var (
	statusService = wire.Service[wire.None, process]{Name: "status", Frozen: true}
	stopService   = wire.Service[stopRequest, stopReply]{Name: "stop", Frozen: true}
)

// process is what only a running sandbox has.
type process struct {
	Started       time.Time `json:"started"`
	SupervisorPID int       `json:"supervisor_pid"`
	VMMPID        int       `json:"vmm_pid"`
}

type stopRequest struct {
	// Discard skips the flush, for a disk that is about to be deleted.
	Discard bool `json:"discard"`
}

type stopReply struct {
	// Unclean, if set, says why the guest's last writes may be lost.
	Unclean string `json:"unclean,omitempty"`
}

// supervisor owns one VM, and serves the commands that come for it.
type supervisor struct {
	dir       dir
	log       *log.Logger
	throwaway bool
	machine   *machine.Machine
	listener  net.Listener

	stopping sync.Once
	stopped  stopReply
}

// Supervise is the main function of a supervisor, for the sandbox at path.
func Supervise(path string) int {
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer cancel()
	conn, err := net.FileConn(os.NewFile(launchFD, "launch"))
	if err != nil {
		log.Print("a supervisor is started by `sandbox up`: ", err)
		return 1
	}
	s := &supervisor{dir: dir(path), log: log.New(&logWriter{path: dir(path).log()}, "sandbox: ", log.LstdFlags|log.Lmsgprefix)}
	services := wire.Mux{}
	launchService.Handle(services, func(_ *wire.Stream, l launch) (wire.None, error) {
		if s.throwaway = l.Record.Throwaway; s.throwaway {
			go func() {
				_, _ = io.Copy(io.Discard, os.Stdin)
				cancel()
			}()
		}
		return wire.None{}, s.boot(ctx, l)
	})
	services.Answer(conn)
	_ = conn.Close()
	_ = syscall.Close(nameLockFD)

	if s.machine != nil {
		s.serve(ctx)
	}
	if s.throwaway {
		_, _ = s.dir.discard()
	}
	return 0
}

func (s *supervisor) boot(ctx context.Context, l launch) error {
	r, kernel := l.Record, s.dir.file(images.Kernel)
	if !filepath.IsAbs(l.VMM.Path) {
		l.VMM.Path = s.dir.file(l.VMM.Path)
	}
	s.log.Printf("booting on %s", l.VMM.Name)
	m, err := machine.Boot(ctx, l.VMM.driver(), machine.Config{
		Spec: vm.Spec{
			Dir: s.dir.file("vm"), Kernel: filepath.Join(kernel, images.KernelFile),
			CPUs: r.Settings.CPUs, RAM: int64(r.Settings.RAM),
			Disk: s.dir.disk(), Layers: []string{s.dir.layer()}, Console: s.log.Writer(),
		},
		Modules: filepath.Join(kernel, images.BootModules), Hostname: r.Name, BootTimeout: l.Timeout,
	})
	if err != nil {
		s.log.Print(err)
		return err
	}
	// Settings are remembered only once they have worked.
	old, err := s.dir.read()
	if err == nil {
		err = s.dir.update(old, r)
	}
	if err == nil {
		s.listener, err = unixsock.Listen(s.dir.socket())
	}
	if err != nil {
		_ = m.Shutdown(ctx)
		return err
	}
	s.machine = m
	s.log.Print("ready")
	return nil
}

func (s *supervisor) serve(ctx context.Context) {
	status := process{time.Now().UTC().Truncate(time.Second), os.Getpid(), s.machine.PID()}
	services := wire.Mux{}
	statusService.Handle(services, func(*wire.Stream, wire.None) (process, error) { return status, nil })
	stopService.Handle(services, func(_ *wire.Stream, req stopRequest) (stopReply, error) { return s.stop(req), nil })
	wire.Exec.Relay(services, s.machine.Open)
	wire.Put.Relay(services, s.machine.Open)
	wire.Get.Relay(services, s.machine.Open)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = services.Serve(s.listener)
	}()
	go func() {
		if err := s.machine.KeepClock(ctx); err != nil {
			s.log.Print(err)
		}
	}()

	select {
	case <-ctx.Done():
	case <-s.machine.Done():
	case <-s.machine.Lost():
	}
	s.stop(stopRequest{})
	// Let the last replies out, but do not wait for a caller that is not reading.
	select {
	case <-served:
	case <-time.After(time.Second):
	}
}

// stop ends the VM. Every caller gets the outcome of the first.
func (s *supervisor) stop(req stopRequest) stopReply {
	s.stopping.Do(func() {
		_ = s.listener.Close()
		_ = os.Remove(s.dir.socket())
		if req.Discard || s.throwaway {
			s.machine.Kill()
			return
		}
		ctx, cancel := context.WithTimeoutCause(context.Background(), shutdownTimeout, errors.New("the guest did not answer"))
		defer cancel()
		switch err := s.machine.Shutdown(ctx); {
		case errors.Is(err, wire.ErrLost):
			s.stopped.Unclean = "the VM ended by itself"
		case err != nil:
			s.stopped.Unclean = err.Error()
		}
		if s.stopped.Unclean != "" {
			s.log.Print("stopped uncleanly: ", s.stopped.Unclean)
		} else {
			s.log.Print("stopped")
		}
	})
	return s.stopped
}
