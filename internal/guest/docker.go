package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/docker"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	dockerLog = "/var/log/docker.log"
	// dockerGrace is how long dockerd gets to stop its containers. It gives each ten seconds.
	dockerGrace = 15 * time.Second
)

// dockerDaemon keeps dockerd running. Init owns the socket, so a client that comes early waits.
type dockerDaemon struct {
	once sync.Once
	// run is nil without Docker.
	run        atomic.Pointer[dockerRun]
	isStopping atomic.Bool
}

// dockerRun is the life of one dockerd.
type dockerRun struct {
	pid atomic.Int32
	// settled is closed once it answers, or has failed with err.
	settled, ended chan struct{}
	err            error
}

func (d *dockerDaemon) newRun() *dockerRun {
	run := &dockerRun{settled: make(chan struct{}), ended: make(chan struct{})}
	d.run.Store(run)
	return run
}

// setUpDocker starts dockerd if it is the first to be called. A failure is for awaitDocker to report.
func (g *initState) setUpDocker(setup wire.DockerSetup) {
	shared := docker.Shared{Env: append(trustEnv(docker.Bundle), setup.Env...), Bundle: bundleFile, Added: addedCerts(rootsFile, authorityFile)}
	if err := errors.Join(os.MkdirAll(docker.RunDir, 0o755), docker.Share(shared)); err != nil {
		log.Print(err)
	}
	g.docker.once.Do(func() {
		run := g.docker.newRun()
		listener, err := unixsock.Listen(docker.Socket)
		if err == nil {
			err = errors.Join(os.Chmod(docker.Socket, 0o666), linkDocker())
		}
		go func() {
			if err == nil {
				err = g.prepareDocker()
			}
			for err == nil {
				if err = g.runDocker(run, listener, setup); err == nil {
					run = g.docker.newRun()
				}
			}
			if listener != nil {
				_ = listener.Close()
			}
			run.err = err
			close(run.settled)
		}()
	})
}

func linkDocker() error {
	err := linkIfFree(docker.Socket, "/var"+docker.Socket)
	for _, name := range []string{"bin/docker", "bin/docker-compose", "lib/docker/cli-plugins/docker-compose", "lib/docker/cli-plugins/docker-buildx"} {
		err = errors.Join(err, linkIfFree(wire.DockerDir+"/bin"+name[strings.LastIndex(name, "/"):], "/usr/local/"+name))
	}
	return err
}

// prepareDocker gives Docker a folder of the disk itself: its overlays cannot lie on the root's.
func (g *initState) prepareDocker() error {
	const disk = docker.RunDir + "/disk"
	self, err := g.self()
	if err == nil {
		err = mountAll([]mount{{"/dev/vda", disk, "ext4", unix.MS_NOATIME, ""}})
	}
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(disk+"/docker", 0o710), mountAll([]mount{{disk + "/docker", docker.DataDir, "", unix.MS_BIND, ""}}), unix.Unmount(disk, 0),
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""), // as under systemd, for volumes that follow mounts
		os.WriteFile(docker.RuntimeScript, []byte(roleScript(self, docker.RuntimeRole)), 0o755),
	)
}

// runDocker returns nil once a daemon that has worked has ended.
func (g *initState) runDocker(run *dockerRun, listener *net.UnixListener, setup wire.DockerSetup) error {
	defer close(run.ended)
	if g.docker.isStopping.Load() {
		return errors.New("the sandbox is stopping")
	}
	// Below the commands, containers are frozen for a save, keep the sandbox awake, and leave init its RAM.
	if err := docker.WriteConfig(setup, strings.TrimPrefix(string(g.groups.all), cgroupRoot)+"/docker"); err != nil {
		return err
	}
	answers := make(chan struct{})
	go func() {
		_ = pingDocker() // it fails only once the daemon has ended, which the caller sees
		close(answers)
	}()
	for tries := 1; ; tries++ {
		pid, ended, err := g.spawnDocker(listener)
		if err != nil {
			return err
		}
		run.pid.Store(int32(pid))
		select {
		case <-ended:
		case <-answers:
			close(run.settled)
			<-ended
			return nil
		}
		// dockerd gives containerd a fixed time, which an emulated guest on a busy host can miss.
		text, _ := os.ReadFile(dockerLog)
		if tries == 4 || g.docker.isStopping.Load() || !strings.Contains(string(text), "timeout waiting for containerd") {
			return hint.WithDetail(errors.New("dockerd has ended"), string(text[max(0, len(text)-2048):]))
		}
	}
}

func (g *initState) spawnDocker(listener *net.UnixListener) (int, <-chan syscall.WaitStatus, error) {
	self, _ := g.self()
	socket, err := listener.File()
	if err != nil {
		return 0, nil, err
	}
	defer socket.Close()
	_ = os.MkdirAll("/var/log", 0o755)
	output, err := os.OpenFile(dockerLog, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o644)
	if err != nil {
		return 0, nil, err
	}
	defer output.Close()
	// Its own group has no limit on processes but that of all commands.
	home := g.groups.all + "/dockerd"
	_ = os.Mkdir(string(home), 0o755)
	group, err := unix.Open(string(home), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("open cgroup", err)
	}
	defer unix.Close(group)
	g.starting.Lock()
	defer g.starting.Unlock()
	return g.children.start(self[0], append(slices.Clone(self), docker.DaemonRole), &syscall.ProcAttr{
		Dir: "/", Env: append(docker.DaemonEnv(), trustEnv(bundleFile)...), Files: []uintptr{0, output.Fd(), output.Fd(), socket.Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: group},
	})
}

func pingDocker() error {
	conn, err := net.Dial("unix", docker.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = io.WriteString(conn, "GET /_ping HTTP/1.0\r\n\r\n"); err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	return err
}

// await returns at once in a guest without Docker.
func (d *dockerDaemon) await(ctx context.Context) error {
	run := d.run.Load()
	if run == nil {
		return nil
	}
	select {
	case <-run.settled:
	case <-ctx.Done():
		return ctx.Err()
	}
	if run.err != nil {
		return hint.With(fmt.Errorf("start Docker: %w", run.err), "see %s in the sandbox, mend it there, and run `sandbox up --restart`", dockerLog)
	}
	return nil
}

// stop lets dockerd end its containers as each asks for, before all else is signalled.
func (d *dockerDaemon) stop() {
	d.isStopping.Store(true)
	if run := d.run.Load(); run != nil && run.pid.Load() != 0 {
		select {
		case <-run.ended:
			return
		default:
		}
		_ = unix.Kill(int(run.pid.Load()), unix.SIGTERM)
		select {
		case <-run.ended:
		case <-time.After(dockerGrace):
		}
	}
}
