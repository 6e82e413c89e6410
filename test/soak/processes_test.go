package soak

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/control"
)

// adoptOrphans keeps every supervisor a descendant of this process. That is how
// the soak finds what has leaked, and knows that what it kills is its own.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

type process struct {
	pid, parent int
	args        []string
}

// descendants returns those that are alive, parents first.
func descendants() (found []process) {
	children := map[int][]process{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		var p process
		var state string
		stat, _ := os.ReadFile(dir + "/stat")
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent); err == nil && state != "Z" {
			args, _ := os.ReadFile(dir + "/cmdline")
			p.pid, _ = strconv.Atoi(filepath.Base(dir))
			p.args = strings.Split(string(args), "\x00")
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found = children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// kill returns once p has ended.
func (p process) kill() bool {
	fd, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	// The number may have been reused before the descriptor pinned it.
	ours := slices.ContainsFunc(descendants(), func(q process) bool { return q.pid == p.pid })
	return ours && unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) == nil && eventually(func() bool {
		ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ended == 1
	})
}

func killDescendants() {
	for _, p := range descendants() {
		p.kill()
	}
}

type victim string

const (
	cli        victim = "CLI"
	supervisor victim = "supervisor"
	vmm        victim = "VMM"
)

var victims = []victim{cli, supervisor, vmm}

// kill kills the command, or that process of a sandbox whose name fits the pattern, if it has one.
func (v victim) kill(command *os.Process, pattern string) bool {
	if v == cli {
		return command.Kill() == nil
	}
	owner := -1
	for _, p := range descendants() {
		if len(p.args) > 1 && p.args[0] == control.SupervisorName && p.parent != owner {
			if fits, _ := filepath.Match(pattern, filepath.Base(p.args[1])); fits {
				owner = p.pid
			}
		}
		if v == supervisor && p.pid == owner || v == vmm && p.parent == owner {
			return p.kill()
		}
	}
	return false
}
