package guest

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stopWindow is how long after a Ctrl-Z a program may take to stop itself.
	stopWindow = 5 * time.Second
	// stopDelay lets what a command wrote before it stopped reach its caller first.
	stopDelay = 50 * time.Millisecond
)

// jobControl does for a command on a terminal what a shell above it would.
//
// The command leads its own session, so its process group is an orphan, and the kernel discards a
// SIGTSTP that would stop it. A parent in that session would cure this, at the cost of one more
// process in every start. Instead init traces the command for a moment after each Ctrl-Z, and turns
// such a SIGTSTP into a SIGSTOP.
type jobControl struct {
	pid   int
	stops <-chan syscall.WaitStatus
	ended <-chan struct{}
	// keys has a channel for each Ctrl-Z, which is closed once the key may be passed on.
	keys chan chan struct{}
}

// controlStops has report called each time that p, which has a terminal, stops.
func (p *process) controlStops(j *job, report func()) {
	p.jobControl = &jobControl{pid: p.pid, stops: p.stops, ended: j.done, keys: make(chan chan struct{})}
	go p.jobControl.run(report)
}

// expectStop is called before a Ctrl-Z reaches the terminal.
func (c *jobControl) expectStop() {
	ready := make(chan struct{})
	select {
	case c.keys <- ready:
		<-ready
	case <-c.ended:
	}
}

// run calls report each time that the command stops, and returns once it has ended.
func (c *jobControl) run(report func()) {
	for {
		select {
		case <-c.stops:
		case ready := <-c.keys:
			if !c.trace(ready) {
				continue
			}
		case <-c.ended:
			return
		}
		time.Sleep(stopDelay)
		report()
	}
}

// trace watches the command's signals for stopWindow. It reports a stop that c.stops will not.
func (c *jobControl) trace(ready chan struct{}) (hasStopped bool) {
	runtime.LockOSThread() // a tracer is one thread
	defer runtime.UnlockOSThread()
	err := unix.PtraceSeize(c.pid)
	if close(ready); err != nil {
		return false // a debugger has it
	}
	expired := time.After(stopWindow)
	for {
		select {
		case ready := <-c.keys:
			if close(ready); expired != nil {
				expired = time.After(stopWindow)
			}
		case <-expired:
			expired = nil
			_ = unix.PtraceInterrupt(c.pid) // only a stopped process can be let go
		case <-c.ended:
			return false
		case status := <-c.stops:
			switch sig := status.StopSignal(); {
			case status>>16 == unix.PTRACE_EVENT_STOP:
				c.detach(0)
				return sig != syscall.SIGTRAP
			case sig == syscall.SIGTSTP && hasDefaultAction(c.pid, sig):
				_ = syscall.Kill(-c.pid, syscall.SIGSTOP)
				c.detach(0)
				return false
			case sig == syscall.SIGSTOP || expired == nil:
				c.detach(sig)
				return false
			default:
				_ = unix.PtraceCont(c.pid, int(sig))
			}
		}
	}
}

// detach ends the tracing, and delivers sig unless that is 0.
func (c *jobControl) detach(sig syscall.Signal) {
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(c.pid), 0, uintptr(sig), 0, 0)
}

// hasDefaultAction reports whether a process neither ignores nor catches sig.
func hasDefaultAction(pid int, sig syscall.Signal) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		if key, value, _ := strings.Cut(line, ":"); key == "SigIgn" || key == "SigCgt" {
			if mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64); mask&(1<<(sig-1)) != 0 {
				return false
			}
		}
	}
	return err == nil
}
