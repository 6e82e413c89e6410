package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

// shutdownTimeout is how long a guest gets to flush its disk.
const shutdownTimeout = time.Minute

// The supervisor's own services.
var (
	statusService = wire.Service[wire.None, process]{Name: "status", Frozen: true}
	stopService   = wire.Service[stopRequest, stopReply]{Name: "stop", Frozen: true}
	saveService   = wire.Service[checkpoint, wire.None]{Name: "save"}
	idleService   = wire.Service[int, wire.None]{Name: "idle"}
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
	// FlushOnly does not wait for the guest's processes to end.
	FlushOnly bool `json:"flush_only"`
	// NoSave leaves the guest's memory where it is.
	NoSave bool `json:"no_save,omitempty"`
}

type stopReply struct {
	// Unclean, if set, says why the guest's last writes may be lost.
	Unclean string `json:"unclean,omitempty"`
	// Memory is the outcome of saving it, if that was tried.
	Memory *memorysync.Report `json:"memory,omitempty"`
	// Unsaved says which of its browsers' identities were not saved, and why.
	Unsaved []string `json:"unsaved,omitempty"`
}

// supervisor owns one VM, and serves the commands that come for it.
type supervisor struct {
	dir      dir
	log      *log.Logger
	record   record
	vmm      vmm
	machine  *machine.Machine
	listener net.Listener
	activity activity
	folders  liveFolders
	memory   *guestMemory // nil without a vault
	network  guestNetwork
	tools    guestTools

	// mu is held for whatever pauses or ends the VM.
	mu        sync.Mutex
	stopped   *stopReply
	suspended bool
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
	var cache string
	launchService.Handle(services, func(_ *wire.Stream, l launch) (launched, error) {
		if s.record, s.vmm, cache = l.Record, l.VMM, l.Cache; s.record.Throwaway {
			go func() {
				_, _ = io.Copy(io.Discard, os.Stdin)
				cancel()
			}()
		}
		if err := s.openPorts(ctx, l.Grant); err != nil {
			return launched{NoPort: err.Error()}, nil
		}
		watch := stopwatch.Start()
		err := s.boot(ctx, l, watch)
		return launched{Laps: watch.Laps}, err
	})
	services.Answer(conn)
	_ = conn.Close()
	_ = syscall.Close(nameLockFD)

	if s.machine != nil {
		s.serve(ctx)
		if s.record.Throwaway && !s.dir.isToBeKept() {
			_, _ = s.dir.discard()
		}
	}
	if s.suspended && len(s.network.ports.Open()) > 0 {
		if err := s.mindPorts(ctx, cache); err != nil {
			s.log.Print("could not resume: ", err)
		}
	}
	return 0
}

func (s *supervisor) boot(ctx context.Context, l launch, watch *stopwatch.Watch) error {
	driver, config := l.machine(s.dir)
	config.Console, config.Watch = s.log.Writer(), watch
	live := s.dir.live()
	// RAM fits a disk only until either has moved on, and would then corrupt it.
	if l.Restore == live.ram() {
		config.Restored = live.dropRAM
	} else if exists(live.ram()) {
		if err := live.dropRAM(); err != nil {
			return err
		}
	}
	// A reset is recorded first. The other way round, a kill would leave the next one to undo it.
	if old, _ := live.drives(); old.Resets != l.Drives.Resets {
		if err := s.remember(); err != nil {
			return err
		}
	}
	if err := live.setDrives(l.Drives); err != nil {
		return err
	}
	switch l.Restore {
	case "":
		s.log.Printf("booting on %s", l.VMM.Name)
	case live.ram():
		s.log.Printf("resuming on %s", l.VMM.Name)
	default:
		s.log.Printf("starting from a template on %s", l.VMM.Name)
	}
	if l.Record.hasMemory() {
		if err := s.dir.live().markUnsaved(); err != nil {
			return err
		}
	}
	m, err := machine.Boot(ctx, driver, config)
	if err != nil {
		s.log.Print(err)
		return err
	}
	s.attachMounts(m, l)
	silent := hint.With(fmt.Errorf("the guest has booted, but gave no answer within %v", l.Timeout), "see `sandbox logs`; on a busy host, raise SANDBOX_BOOT_TIMEOUT")
	attaching, cancel := context.WithTimeoutCause(ctx, l.Timeout, silent)
	defer cancel()
	err = s.attachNetwork(attaching, m.Open, l.Grant)
	watch.Lap("set up the network")
	s.attachBrowsers(l)
	s.attachTools(attaching, m.Open, l.Grant)
	watch.Lap("set up the tools")
	// Settings are remembered only once they have worked.
	if err == nil {
		err = s.remember()
	}
	if s.machine = m; err == nil && l.Record.hasMemory() {
		s.memory = s.attachMemory(ctx, l)
		watch.Lap("give the guest its memory")
	}
	// Until it can answer, other commands wait for the name lock instead.
	if err == nil {
		s.listener, err = unixsock.Listen(s.dir.socket())
	}
	if err != nil {
		if s.memory != nil {
			s.memory.halt()
		}
		_, s.machine = m.Shutdown(ctx), nil
		return err
	}
	s.log.Print("ready")
	return nil
}

func (s *supervisor) remember() error {
	old, err := s.dir.read()
	if err != nil {
		return err
	}
	return s.dir.update(old, s.record)
}

func (s *supervisor) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	status := process{time.Now().UTC().Truncate(time.Second), os.Getpid(), s.machine.PID()}
	idle := make(chan int, 1)
	services := wire.Mux{}
	statusService.Handle(services, func(*wire.Stream, wire.None) (process, error) { return status, nil })
	stopService.Handle(services, func(_ *wire.Stream, req stopRequest) (stopReply, error) {
		reply := s.stop(req)
		s.tools.broker.Close()
		reply.Unsaved = s.tools.browsers.leases.Unsaved()
		return reply, nil
	})
	saveService.Handle(services, func(_ *wire.Stream, to checkpoint) (wire.None, error) { return wire.None{}, s.save(ctx, to) })
	idleService.Handle(services, func(_ *wire.Stream, seconds int) (wire.None, error) {
		idle <- seconds
		return wire.None{}, nil
	})
	if s.memory != nil {
		memoryService.Handle(services, func(*wire.Stream, wire.None) (memorysync.Report, error) { return s.memory.Report(), nil })
		exchangeService.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) { return wire.None{}, s.memory.Exchange(ctx) })
	}
	s.offerAwake(services)
	guest := s.activity.count(s.openGuest)
	wire.Exec.Relay(services, guest)
	wire.Put.Relay(services, guest)
	wire.Get.Relay(services, guest)
	wire.Booted.Relay(services, guest)
	s.offerDesktop(ctx, services, guest)
	wire.RelayWorkspace(services, guest)
	wire.RelayFiles(services, guest)
	s.network.offer(ctx, services, &s.tools)
	s.serveTools(ctx, services)
	s.network.ports.Serve(guest)
	relaySSH(services, guest)
	s.offerMounts(services)

	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = services.Serve(s.listener)
	}()
	go s.suspendWhenIdle(ctx, idle)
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
	s.tools.broker.Close()
	if s.memory != nil {
		s.memory.halt() // or it could leave the vault locked
	}
	// Let the last replies out, but do not wait for a caller that is not reading.
	select {
	case <-served:
	case <-time.After(time.Second):
	}
}

// stop ends the VM. Every caller gets the outcome of the first.
func (s *supervisor) stop(req stopRequest) stopReply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil {
		return *s.stopped
	}
	s.close()
	wasFrozen := s.killIfFrozen()
	defer wasFrozen()
	if s.memory != nil && !req.NoSave {
		s.stopped.Memory = s.saveMemory()
		req.Discard = req.Discard && s.stopped.Memory.Problem == ""
	}
	if req.Discard || s.record.Throwaway && !s.dir.isToBeKept() {
		s.machine.Kill()
		return *s.stopped
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), shutdownTimeout, errors.New("the guest did not answer"))
	defer cancel()
	shutdown := s.machine.Shutdown
	if req.FlushOnly || s.record.Throwaway {
		shutdown = s.machine.Freeze
	}
	err := shutdown(ctx)
	s.machine.Kill()
	if err != nil && wasFrozen() {
		err = errors.New("the guest did not answer")
	} else if errors.Is(err, wire.ErrLost) {
		err = errors.New("the VM ended by itself")
	}
	if err != nil {
		s.stopped.Unclean = err.Error()
		s.log.Print("stopped uncleanly: ", err)
	} else {
		s.log.Print("stopped")
	}
	return *s.stopped
}

// close takes no more commands. The caller holds s.mu.
func (s *supervisor) close() {
	s.stopped = &stopReply{}
	_ = s.listener.Close()
	_ = os.Remove(s.dir.socket())
}
