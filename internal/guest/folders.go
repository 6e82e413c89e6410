package guest

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/folderfs"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	folderSocket = "/run/sandbox/folders.sock"
	// folderTimeout bounds init's waits for what goes on in a live folder.
	folderTimeout = 10 * time.Second
)

// folders is init's part in live folders: it starts their server, and passes
// the host's calls on. Until the first is shared it costs nothing.
type folders struct {
	starting sync.Mutex
	// self is the command that runs this binary, once there may be a live folder.
	self atomic.Pointer[[]string]
}

func (g *initState) offerFolders(services wire.Mux, self func() ([]string, error)) {
	wire.ShareFolder.Relay(services, func(ctx context.Context) (net.Conn, error) {
		g.folders.starting.Lock()
		defer g.folders.starting.Unlock()
		if conn, err := dialFolders(ctx); err == nil {
			return conn, nil
		}
		command, err := self()
		if err != nil {
			return nil, err
		}
		// With this lock held, no command is between reading self and its exec.
		g.starting.Lock()
		g.folders.self.Store(&command)
		g.starting.Unlock()
		if err := startFolders(g.children, command); err != nil {
			return nil, err
		}
		return dialFolders(ctx)
	})
	wire.KeepFolders.Handle(services, func(_ *wire.Stream, keep []wire.Folder) (wire.None, error) {
		// Without a server there is nothing to unmount.
		_, _ = wire.KeepFolders.Call(context.Background(), dialFolders, keep)
		return wire.None{}, nil
	})
}

func dialFolders(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, folderSocket) }

func startFolders(c *children, command []string) error {
	listener, err := unixsock.Listen(folderSocket)
	if err != nil {
		return err
	}
	defer listener.Close()
	f, err := listener.File()
	if err != nil {
		return err
	}
	defer f.Close()
	_, _, err = c.start(command[0], slices.Concat(command, []string{wire.FoldersRole}), &syscall.ProcAttr{
		Dir: "/", Files: []uintptr{uintptr(unix.Stdin), uintptr(unix.Stderr), uintptr(unix.Stderr), f.Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	return errors.Join(err, os.Chmod(folderSocket, 0o600))
}

// ServeFolders is the main function of wire.FoldersRole.
func ServeFolders() int {
	log.SetFlags(0)
	log.SetPrefix("live folders: ")
	// At a shutdown, other processes may still write to a live folder.
	signal.Ignore(syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	who, _ := lookUp(wire.User) // else root
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err == nil {
		err = folderfs.Serve(listener, who.credential.Uid, who.credential.Gid)
	}
	log.Print(err)
	return 1
}

// refresh lets a command that is about to start see what the host has just changed.
func (f *folders) refresh() {
	if f.self.Load() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), folderTimeout)
		defer cancel()
		_, _ = wire.RefreshFolders.Call(ctx, dialFolders, wire.None{}) // if not, it will within a second
	}
}

// settle waits until the commands that are being frozen have left the kernel.
// A request that is saved without its answer would be carried out twice.
func (f *folders) settle(groups []cgroup) {
	if f.self.Load() == nil {
		return
	}
	for _, g := range groups {
		g.waitFor("frozen 1", folderTimeout)
	}
}
