package sandbox

import (
	"context"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/unixsock"
)

// The supervisor of a suspended sandbox that has ports stays on as its doorman.
// It has no VM and no lock. It resumes the sandbox when a connection comes, and
// leaves once it has given the ports to whoever connects to its doorbell.

func (d dir) doorbell() string { return d.file("doorman.sock") }

// relieveDoorman moves the doorman's ports, if there is one, to p.
func (d dir) relieveDoorman(ctx context.Context, p *ports.Publisher) {
	conn, err := unixsock.Dial(ctx, d.doorbell())
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probePatience))
	_ = p.Take(conn.(*net.UnixConn)) // if not, they are opened afresh
}

func (d dir) dismissDoorman(ctx context.Context) {
	var p ports.Publisher
	d.relieveDoorman(ctx, &p)
	_ = p.Set(nil)
}

func (s *supervisor) mindPorts(ctx context.Context, cache string) error {
	bell, err := unixsock.Listen(s.dir.doorbell())
	if err != nil {
		return err
	}
	defer bell.Close()
	_ = syscall.Close(runLockFD)
	knocked, err := s.network.ports.Knock()
	if err != nil {
		return err
	}
	onDuty, relieve := context.WithCancel(ctx)
	defer relieve()
	go func() {
		defer relieve()
		if conn, err := bell.AcceptUnix(); err == nil {
			defer conn.Close()
			_ = os.Remove(s.dir.doorbell())
			_ = s.network.ports.Give(conn)
		}
	}()
	select {
	case <-onDuty.Done():
		return nil
	case <-knocked:
	}

	m := &Manager{Home: s.dir.home(), Store: store.Store{Dir: cache}, Report: logReporter{s}}
	lock, err := m.lock(onDuty, s.record.Name)
	if err != nil {
		return nil // another command has seen to it
	}
	defer lock.release()
	if state, _ := s.dir.probe(ctx); state != Suspended || onDuty.Err() != nil {
		return nil
	}
	s.log.Print("a connection is waiting")
	_, err = m.up(ctx, Target{Name: s.record.Name, Named: true}, UpOptions{asIs: true, Load: config.ProcessEnv().Load}, lock)
	return err
}

// logReporter is the Reporter of a process that nobody watches.
type logReporter struct{ *supervisor }

func (r logReporter) Warnf(format string, args ...any)       { r.log.Printf(format, args...) }
func (logReporter) Spin(string) func()                       { return func() {} }
func (logReporter) Task(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }
