package vm

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"syscall"
)

// deviceAccess is how the permissions of KVMDevice apply to this process.
type deviceAccess struct {
	mode fs.FileMode
	gid  int
	// group is the name of the device's group, or "" if it has none here.
	group   string
	isOwner bool
	// isMember is whether the account is in that group, and hasGroup whether this process is.
	isMember, hasGroup bool
}

func inspectDevice(path string) (a deviceAccess) {
	info, err := os.Stat(path)
	if err != nil {
		return a
	}
	stat := info.Sys().(*syscall.Stat_t)
	a.mode, a.gid, a.isOwner = info.Mode().Perm(), int(stat.Gid), int(stat.Uid) == os.Getuid()
	groups, _ := os.Getgroups()
	a.hasGroup = a.gid == os.Getgid() || slices.Contains(groups, a.gid)
	if group, err := user.LookupGroupId(strconv.Itoa(a.gid)); err == nil {
		a.group = group.Name
	}
	if account, err := user.Current(); err == nil {
		ids, _ := account.GroupIds()
		a.isMember = slices.Contains(ids, strconv.Itoa(a.gid))
	}
	return a
}

// cure says how to get the access that was denied.
func (a deviceAccess) cure() string {
	const (
		owner, group, others = 0o600, 0o060, 0o006
		openToAll            = "`sudo chmod 666 " + KVMDevice + "`"
	)
	allows := func(bits fs.FileMode) bool { return a.mode&bits == bits }
	switch {
	case allows(others), a.isOwner && allows(owner), a.hasGroup && allows(group):
		return "its mode allows you, so a container or a security module forbids it: give a container `--device " + KVMDevice + "`"
	case !allows(group) || a.gid == 0:
		return "no group that you could join may use it: run " + openToAll + ", and have a udev rule or, on WSL2, the boot command in /etc/wsl.conf repeat that"
	case a.group == "":
		return fmt.Sprintf("its group %d is unknown here: give a container `--group-add %[1]d`, or run %s", a.gid, openToAll)
	case a.isMember:
		return fmt.Sprintf("you joined the group %s after this login: log in again, or run `newgrp %[1]s`", a.group)
	default:
		return fmt.Sprintf("run `sudo usermod -aG %s $USER`, then log in again; where you cannot, as in CI, run %s", a.group, openToAll)
	}
}
