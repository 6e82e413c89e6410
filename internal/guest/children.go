package guest

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

// children waits for every process that ends in the VM: PID 1 inherits all
// orphans, so no other code here may call wait.
type children struct {
	mu      sync.Mutex
	waiting map[int]watcher
	started chan struct{}
	// oomScore is this process's oom_score_adj, once it has had to set that.
	oomScore *os.File
}

// watcher is where a child's statuses go. stops may be nil.
type watcher struct{ ended, stops chan<- syscall.WaitStatus }

// shield keeps the OOM killer from init when it runs as a service, but not from its children.
func (c *children) shield() (err error) {
	if c.oomScore, err = os.OpenFile("/proc/self/oom_score_adj", os.O_WRONLY, 0); err == nil {
		_, err = c.oomScore.WriteString("-1000")
	}
	return err
}

func reapChildren() *children {
	c := &children{waiting: map[int]watcher{}, started: make(chan struct{}, 1)}
	go c.reap()
	return c
}

func (c *children) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		if errors.Is(err, syscall.ECHILD) {
			<-c.started
		}
		if err != nil {
			continue
		}
		c.mu.Lock()
		if w, ok := c.waiting[pid]; status.Stopped() {
			select {
			case w.stops <- status:
			default:
			}
		} else if ok {
			delete(c.waiting, pid)
			w.ended <- status
		}
		c.mu.Unlock()
	}
}

// start starts a program, and returns its PID and where its status will arrive.
func (c *children) start(path string, args []string, attr *syscall.ProcAttr) (int, <-chan syscall.WaitStatus, error) {
	return c.startWithStops(path, args, attr, nil)
}

// startWithStops is start that also reports each stop of the program, if stops has room.
func (c *children) startWithStops(path string, args []string, attr *syscall.ProcAttr, stops chan<- syscall.WaitStatus) (int, <-chan syscall.WaitStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Set afterwards, a child's score could already have passed to its own children.
	if c.oomScore != nil {
		_, _ = c.oomScore.WriteString("0")
		defer func() { _, _ = c.oomScore.WriteString("-1000") }()
	}
	pid, err := syscall.ForkExec(path, args, attr)
	if err != nil {
		return 0, nil, err
	}
	ended := make(chan syscall.WaitStatus, 1)
	c.waiting[pid] = watcher{ended, stops}
	select {
	case c.started <- struct{}{}:
	default:
	}
	return pid, ended, nil
}
