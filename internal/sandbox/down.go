package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/flock"
)

// Down stops a sandbox and keeps its disk. It reports whether it was running.
func (m *Manager) Down(ctx context.Context, name string, leave Leave) (bool, error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return false, err
	}
	defer lock.release()
	m.spendReserve()
	d := m.dir(name)
	state, _ := d.probe(ctx)
	if state == Suspended {
		// Its processes get to end as they would have. If they cannot, the disk is whole.
		if _, err := m.resume(ctx, d, lock, nil); err != nil {
			m.Report.Warnf("%s cannot be resumed to shut it down (%v); its files are intact", name, err)
			if err := d.live().dropRAM(); err != nil {
				return true, err
			}
		}
	}
	r, _ := d.read() // one that cannot be read must still stop
	err = m.stopAndSave(ctx, name, stopRequest{}, lock)
	return state != Stopped, cmp.Or(err, m.pushMemory(ctx, r.Memory, leave))
}

func (m *Manager) lockExisting(ctx context.Context, name string) (nameLock, error) {
	// One that is still being created may turn out to be another project's.
	if !m.exists(name) {
		return nameLock{}, m.notFound(name)
	}
	lock, err := m.lock(ctx, name)
	if err == nil && !m.exists(name) {
		lock.release()
		err = m.notFound(name)
	}
	return lock, err
}

// stop returns once nothing of the sandbox runs. The caller has its name lock.
func (m *Manager) stop(ctx context.Context, name string, req stopRequest) error {
	_, err := m.halt(ctx, name, req)
	return err
}

// halt is stop with the supervisor's last words.
func (m *Manager) halt(ctx context.Context, name string, req stopRequest) (stopReply, error) {
	d := m.dir(name)
	var reply stopReply
	switch state, _ := d.probeFor(ctx, killPatience); {
	case ctx.Err() != nil:
		return reply, context.Cause(ctx)
	case state == Running:
		var err error
		if reply, err = stopService.Call(ctx, d.dial, req); err != nil && ctx.Err() == nil {
			reply.Unclean = "its supervisor died"
		}
	case state == Unresponsive:
		reply.Unclean = "its supervisor did not answer"
		if err := d.killSupervisor(ctx); err != nil {
			return reply, err
		}
	}
	if reply.Unclean != "" && !req.Discard {
		m.Report.Warnf("%s did not shut down cleanly (%s); what it had not yet written to disk is lost", name, reply.Unclean)
	}
	m.warnUnsaved(reply)
	err := d.waitGone(ctx)
	d.dismissDoorman(ctx)
	return reply, err
}

func (d dir) waitGone(ctx context.Context) error {
	// The VMM holds the second until it has really gone.
	for _, path := range []string{d.runLock(), d.disk()} {
		if !exists(path) {
			continue
		}
		lock, err := flock.Wait(ctx, path, flock.Exclusive, nil)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		_ = lock.Close()
	}
	return nil
}

// killSupervisor asks the kernel who is listening on the sandbox's socket now.
func (d dir) killSupervisor(ctx context.Context) error {
	conn, err := d.dialSupervisor(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	socket, err := conn.(*net.UnixConn).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	peer, err := unix.GetsockoptUcred(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return err
	}
	if peer.Pid <= 0 {
		return errors.New("the supervisor does not answer, and is in another PID namespace")
	}
	return syscall.Kill(int(peer.Pid), syscall.SIGKILL)
}
