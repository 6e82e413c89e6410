// Package scope gives processes a systemd scope of their own.
//
// A process that was started on a desktop stays in the unit of its terminal, even after setsid.
// Stopping that unit either signals nobody, so that the end of the user's session kills the process
// without warning, or ends the process when the terminal closes. In its own scope it outlasts the
// terminal, and gets SIGTERM and time to act on it at a logout or a shutdown.
package scope

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	callTimeout = 30 * time.Second
	// stopTimeout is how long the processes get between SIGTERM and SIGKILL.
	stopTimeout = 90 * time.Second
)

// Unit is a scope to be made.
type Unit struct {
	// Name gets the caller's process ID added, since an earlier scope may still be there.
	Name, Description string
	PIDs              []int
}

// Start moves u's processes into the scope, if this process belongs to a user's service manager.
// Anywhere else it does nothing: a login over SSH or on a console is signalled properly, and may
// outlast the manager. runtimeDir is XDG_RUNTIME_DIR.
func (u Unit) Start(ctx context.Context, runtimeDir string) error {
	if cgroups, _ := os.ReadFile("/proc/self/cgroup"); !isUnderUserManager(string(cgroups)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if runtimeDir = cmp.Or(runtimeDir, "/run/user/"+strconv.Itoa(os.Getuid())); os.Getuid() == 0 {
		runtimeDir = "/run" // under sudo, only the system's manager is ours
	}
	manager, err := connect(ctx, filepath.Join(runtimeDir, "systemd", "private"))
	if err != nil {
		return err
	}
	defer manager.Close()

	type property struct {
		Name  string
		Value dbus.Variant
	}
	type auxiliary struct {
		Name       string
		Properties []property
	}
	var pids []uint32
	for _, pid := range u.PIDs {
		pids = append(pids, uint32(pid))
	}
	properties := []property{
		{"Description", dbus.MakeVariant(u.Description)},
		{"PIDs", dbus.MakeVariant(pids)},
		{"TimeoutStopUSec", dbus.MakeVariant(uint64(stopTimeout.Microseconds()))},
		{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
	}
	name := fmt.Sprintf("%s-%d.scope", u.Name, os.Getpid())
	return manager.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
		CallWithContext(ctx, "org.freedesktop.systemd1.Manager.StartTransientUnit", 0, name, "fail", properties, []auxiliary{}).Err
}

// isUnderUserManager reports whether the text of /proc/PID/cgroup names a cgroup in a user@UID.service.
func isUnderUserManager(cgroups string) bool {
	return slices.ContainsFunc(strings.Split(cgroups, "/"), func(unit string) bool {
		return strings.HasPrefix(unit, "user@") && strings.HasSuffix(unit, ".service")
	})
}

// connect talks to a manager directly, as systemctl does, which needs no session bus.
func connect(ctx context.Context, socket string) (*dbus.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	if !sharesPIDs(conn.(*net.UnixConn)) {
		return nil, errors.Join(errors.New("systemd is outside this PID namespace"), conn.Close())
	}
	manager, err := dbus.NewConn(conn, dbus.WithContext(ctx))
	if err == nil {
		err = manager.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Getuid()))})
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return manager, nil
}

// sharesPIDs reports whether the peer has an ID in this PID namespace. If it has none, it would take our IDs for other processes.
func sharesPIDs(conn *net.UnixConn) (shares bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			shares = err == nil && peer.Pid != 0
		})
	}
	return shares
}
