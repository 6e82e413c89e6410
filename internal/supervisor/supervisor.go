// Package supervisor is the process that owns one running VM. It boots the guest,
// answers the calls of package control, relays those for the guest, and saves or
// stops the VM. All else that it does for the guest is a feature.
package supervisor

import (
	"context"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// supervisor owns one VM.
type supervisor struct {
	dir    state.Dir
	log    *log.Logger
	host   boot.Host
	launch control.Launch
	// actions are what main has handed over.
	actions Actions
	// life ends when the supervisor stops serving.
	life     context.Context
	machine  *machine.Machine
	listener net.Listener
	features []feature

	// The features share these.
	activity activity
	gateway  gateway.Gateway
	ports    ports.Publisher
	// approvals returns the broker of tools, whose queue has all the questions for the user.
	approvals    func() *tools.Broker
	agentChanged chan struct{}
	// live is what is in force, with the values of all its secrets. applying is held to change it.
	live     atomic.Pointer[control.Live]
	applying sync.Mutex

	// mu is held for whatever pauses or ends the VM.
	mu        sync.Mutex
	stopped   *control.StopReply
	suspended bool
}

// Resume starts the suspended sandbox in d, for a caller that has its name lock.
type Resume func(ctx context.Context, host boot.Host, d state.Dir, lock state.Lock) error

// Actions are what a supervisor needs of package sandbox, which it may not import.
type Actions struct {
	Resume      Resume
	SyncWatched SyncWatched
	FinishTry   FinishTry
	CountWork   CountWork
}

// Main is the main function of a supervisor, for the sandbox in d.
func Main(d state.Dir, env config.Env, actions Actions) int {
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	conn, err := net.FileConn(os.NewFile(control.LaunchFD, "launch"))
	if err != nil {
		log.Print("a supervisor is started by `sandbox up`: ", err)
		return 1
	}
	life, end := context.WithCancel(signalled)
	defer end()
	s := &supervisor{dir: d, life: life, log: newLogger(d), actions: actions, agentChanged: make(chan struct{}, 1)}
	s.approvals = sync.OnceValue(s.newBroker)
	s.host = boot.Host{Env: env, Home: d.Home(), Report: logReporter{s.log}}

	launching, services := wire.Mux{}, wire.Mux{}
	control.LaunchService.Handle(launching, func(_ *wire.Stream, l control.Launch) ([]stopwatch.Lap, error) {
		if s.launch, s.host.Cache.Dir = l, l.Cache; l.Record.Throwaway {
			go func() {
				_, _ = io.Copy(io.Discard, os.Stdin)
				stop()
			}()
		}
		watch := stopwatch.Start()
		err := s.start(watch, services)
		return watch.Laps, err
	})
	launching.Answer(conn)
	_ = conn.Close()
	_ = syscall.Close(control.NameLockFD)

	if s.listener != nil {
		s.serve(services)
		if s.isDisposable() {
			_, _ = d.Delete()
		}
	}
	if end(); s.suspended && len(s.ports.Open()) > 0 {
		if err := s.wakeOnConnection(signalled, actions.Resume); err != nil {
			s.log.Print("could not resume: ", err)
		}
	}
	return 0
}

// newLogger keeps standard error, where a panic goes, on the log's current file through every rotation.
func newLogger(d state.Dir) *log.Logger {
	w := &state.LogWriter{Log: d.ConsoleLog(), Opened: func(f *os.File) { _ = unix.Dup3(int(f.Fd()), unix.Stderr, 0) }}
	return log.New(w, "sandbox: ", log.LstdFlags|log.Lmsgprefix)
}

// logReporter is the boot.Reporter of a process that nobody watches.
type logReporter struct{ log *log.Logger }

func (r logReporter) Warnf(format string, args ...any)       { r.log.Printf(format, args...) }
func (r logReporter) Notef(format string, args ...any)       { r.log.Printf(format, args...) }
func (logReporter) Spin(string) func()                       { return func() {} }
func (logReporter) Task(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }

// isDisposable reports whether the sandbox is a throwaway that nobody has asked to keep.
func (s *supervisor) isDisposable() bool { return s.launch.Record.Throwaway && !s.dir.IsToBeKept() }

// record returns the record of the launch, with the paths that its project has now.
func (s *supervisor) record() state.Record { return s.dir.Home().FollowProject(s.launch.Record) }

// serve answers calls until the VM has ended.
func (s *supervisor) serve(services wire.Mux) {
	closeFeatures := sync.OnceValue(s.closeFeatures)
	processes := control.Processes{Started: time.Now().UTC().Truncate(time.Second), SupervisorPID: os.Getpid(), VMMPID: s.machine.PID()}
	control.Status.Handle(services, func(*wire.Stream, wire.None) (control.Processes, error) { return processes, nil })
	control.Stop.Handle(services, func(_ *wire.Stream, req control.StopRequest) (control.StopReply, error) {
		reply := s.stop(req)
		reply.Unsaved = closeFeatures()
		return reply, nil
	})
	control.Save.Handle(services, func(_ *wire.Stream, to state.Checkpoint) (wire.None, error) { return wire.None{}, s.save(to) })
	control.Awake.Handle(services, func(_ *wire.Stream, req control.AwakeRequest) (bool, error) {
		return (!req.Now || !s.machine.IsFrozen(req.Limit)) && s.machine.IsResponsive(req.Limit), nil
	})
	s.offerLive(services)
	s.ports.Serve(s.openActive)

	go s.enterScope()
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = services.Serve(s.listener)
	}()
	go func() {
		if err := s.machine.KeepClock(s.life); err != nil {
			s.log.Print(err)
		}
	}()
	select {
	case <-s.life.Done():
		s.flushOnSignal()
	case <-s.machine.Done():
	case <-s.machine.Lost():
	}
	s.stop(control.StopRequest{})
	closeFeatures()
	// Let the last replies out, but do not wait for a caller that is not reading.
	select {
	case <-served:
	case <-time.After(time.Second):
	}
}

func (s *supervisor) closeFeatures() (unsaved []string) {
	for _, f := range s.features {
		unsaved = append(unsaved, f.Close()...)
	}
	return unsaved
}

// silenceLimit is how long the guest may give no sign of life.
func (s *supervisor) silenceLimit() time.Duration {
	timeout, _ := s.host.Timeout()
	return control.SilenceLimit(timeout)
}

// checkAwake refuses work for a guest that is already known not to run.
func (s *supervisor) checkAwake() error {
	if s.machine.IsFrozen(s.silenceLimit()) {
		return control.ErrFrozen(s.dir)
	}
	return nil
}

// openActive is the wire.Opener for a user's calls to the guest. While one lasts, the sandbox is not idle.
func (s *supervisor) openActive(ctx context.Context) (net.Conn, error) {
	return s.activity.count(func() (net.Conn, error) {
		if err := s.checkAwake(); err != nil {
			return nil, err
		}
		return s.machine.Open(ctx)
	})
}
