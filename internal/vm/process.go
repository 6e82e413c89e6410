package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/vm/guestram"
)

// InitrdPath is where a VMM finds Spec.Initrd.
const InitrdPath = "/proc/self/fd/3"

// FirstExtraFD is the descriptor of Command.Files[0] in the VMM.
const FirstExtraFD = 5

// diskLockTimeout is how long a VMM that was just killed may take to release its disk.
const diskLockTimeout = 30 * time.Second

// ErrExited reports that the VMM has gone.
var ErrExited = errors.New("the VM has stopped")

// Command is how to run a VMM.
type Command struct {
	Args  []string
	Files []*os.File
	// Programs are the files and directories that it may read and execute.
	Programs []string
	// Devices are the device files that it may use.
	Devices []string
	// RAM is what Spec.SavedRAM has returned.
	RAM guestram.Saved
	// OnThread, if set, runs on the confined thread that is about to start the VMM.
	OnThread func()
}

// Process is a running VMM. It implements the methods of VM that all drivers share.
type Process struct {
	RAM *guestram.RAM

	spec    Spec
	patch   string // until it has been written
	process *os.Process
	done    chan struct{}
}

// DriveName returns the name of the guest's i-th drive in Spec.Dir. A snapshot
// records these names, so they are the same for every VM.
func DriveName(i int) string { return "drive" + strconv.Itoa(i) }

// Drives returns the files behind the guest's drives.
func (s Spec) Drives() []string { return append([]string{s.Disk}, s.Layers...) }

// Prepare empties s.Dir and names the drives in it.
func (s Spec) Prepare() error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	// The directory itself stays: on a full disk it could not be made again.
	stale, err := os.ReadDir(s.Dir)
	for _, entry := range stale {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.Dir, entry.Name())))
	}
	for i, file := range s.Drives() {
		if short, relErr := filepath.Rel(s.Dir, file); relErr == nil && filepath.IsLocal(filepath.Join("vm", short)) {
			file = short // fits in the inode, and so needs no space either
		}
		err = errors.Join(err, os.Symlink(file, filepath.Join(s.Dir, DriveName(i))))
	}
	return err
}

// Launch starts a VMM with no environment, no descriptors but those given, the
// lock on its disk, and access to no files but its own.
func Launch(ctx context.Context, spec Spec, c Command) (*Process, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, diskLockTimeout, fmt.Errorf("another VM is using %s", spec.Disk))
	defer cancel()
	if _, err := os.Stat(spec.Disk); err != nil {
		return nil, err
	}
	lock, err := flock.Wait(ctx, spec.Disk, flock.Exclusive, nil)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()

	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env = spec.Dir, []string{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = null, spec.Console, spec.Console
	cmd.ExtraFiles = append([]*os.File{cmp.Or(spec.Initrd, null), lock}, c.Files...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	rules := []rule{
		{c.Programs, mayRun},
		{slices.Concat([]string{cmp.Or(spec.Restore, spec.Kernel)}, spec.Layers), mayRead},
		{slices.Concat([]string{spec.Disk}, c.Devices), mayUse},
		{[]string{spec.Dir}, mayFill},
	}
	if err := HideDescriptors(); err != nil {
		return nil, err
	}

	p := &Process{spec: spec, patch: c.RAM.Patch, done: make(chan struct{})}
	if p.RAM, err = guestram.New(spec.RAM, c.RAM.Base, spec.Base); err != nil {
		return nil, err
	}
	started := make(chan error)
	go func() {
		// The child inherits this thread's confinement, and is killed when the
		// thread ends. It is never unlocked, so that Go discards it.
		runtime.LockOSThread()
		err := errors.Join(blockTermination(), confineThread(rules))
		if err == nil {
			if c.OnThread != nil {
				c.OnThread()
			}
			err = cmd.Start()
		}
		p.process = cmd.Process
		started <- err
		if err == nil {
			if err := cmd.Wait(); err != nil && !isKill(cmd.ProcessState) {
				_, _ = fmt.Fprintf(spec.Console, "the VMM ended: %v\n", err)
			}
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		p.RAM.Close()
		return nil, fmt.Errorf("start the VMM: %w", err)
	}
	return p, nil
}

// blockTermination keeps the calling thread's children from the signals of a
// logout or a shutdown, so that a VMM lasts until its guest has flushed its disk.
func blockTermination() error {
	var signals unix.Sigset_t
	signals.Val[0] = 1<<(unix.SIGTERM-1) | 1<<(unix.SIGHUP-1) | 1<<(unix.SIGINT-1)
	return unix.PthreadSigmask(unix.SIG_BLOCK, &signals, nil)
}

func isKill(state *os.ProcessState) bool {
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signal() == syscall.SIGKILL
}

// HideDescriptors keeps what this process inherited, such as make's job server
// or the pipe of a $(shell ...), from its children.
func HideDescriptors() error {
	if unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	entries, err := os.ReadDir("/proc/self/fd") // before Linux 5.11
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// PID implements VM.
func (p *Process) PID() int { return p.process.Pid }

// Done implements VM.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill implements VM.
func (p *Process) Kill() {
	_ = p.process.Kill()
	<-p.done
	p.RAM.Close()
}

// While returns a context that also ends, with ErrExited, when the VMM does.
func (p *Process) While(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		select {
		case <-p.done:
			cancel(ErrExited)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
