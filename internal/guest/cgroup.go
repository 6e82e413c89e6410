package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"

	// reservedRAM is what commands must leave to the kernel and to this process.
	reservedRAM = 64 << 20
	// killTimeout bounds the wait for killed processes, which can be stuck in the kernel.
	killTimeout = 10 * time.Second
)

// cgroup is the directory of a control group.
type cgroup string

// cgroups gives each command a control group. That is how its whole tree can
// be killed, and why a fork bomb leaves processes and CPU time for the command
// that comes to end it.
type cgroups struct {
	home, all cgroup
	maxPIDs   string // for one command
	// memoryEvents stays open, since each command reads it twice.
	memoryEvents int

	mu   sync.Mutex
	made int
	used []cgroup // by commands that have ended, though maybe not their children
}

func newCgroups(home cgroup) (*cgroups, error) {
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, err
	}
	text, err := os.ReadFile("/proc/sys/kernel/threads-max")
	if err != nil {
		return nil, err
	}
	threads, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, err
	}
	threads = min(threads, 32768) // the kernel's default pid_max
	c := &cgroups{home: home, all: home + "/commands", maxPIDs: strconv.Itoa(threads / 4)}
	err = errors.Join(
		home.set("cgroup.subtree_control", "+cpu +memory +pids"),
		os.Mkdir(string(c.all), 0o755),
		c.all.set("cgroup.subtree_control", "+cpu +pids"),
		c.all.set("pids.max", strconv.Itoa(threads*3/4)),
		c.all.set("memory.max", strconv.FormatUint(system.Totalram*uint64(system.Unit)-reservedRAM, 10)),
	)
	if err == nil {
		c.memoryEvents, err = unix.Open(string(c.all)+"/memory.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	return c, err
}

// oomKills counts the commands' processes that the kernel has killed for lack of memory.
func (c *cgroups) oomKills() int {
	var events [256]byte
	n, _ := unix.Pread(c.memoryEvents, events[:], 0)
	_, rest, _ := bytes.Cut(events[:max(n, 0)], []byte("\noom_kill "))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	count, _ := strconv.Atoi(string(number))
	return count
}

// workload returns the groups of all that is not init's own: its commands
// and, under systemd, every other unit.
func (c *cgroups) workload() []cgroup {
	groups := []cgroup{c.all}
	if c.home == cgroupRoot {
		return groups
	}
	entries, _ := os.ReadDir(cgroupRoot)
	for _, entry := range entries {
		if g := cgroup(cgroupRoot + "/" + entry.Name()); entry.IsDir() && g != c.home {
			groups = append(groups, g)
		}
	}
	return groups
}

// setFrozen sets cgroup.freeze for the workload. A unit may end meanwhile.
func (c *cgroups) setFrozen(value string) error {
	for _, g := range c.workload()[1:] {
		_ = g.set("cgroup.freeze", value)
	}
	return c.all.set("cgroup.freeze", value)
}

// waitIdle reports whether nothing but systemd is left of the workload within the given time.
func (c *cgroups) waitIdle(timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	return !slices.ContainsFunc(c.workload(), func(g cgroup) bool { return g != initScope && !g.waitEmpty(time.Until(deadline)) })
}

// cpuTime is what those of groups that exist have used.
func cpuTime(groups []cgroup) (used time.Duration) {
	for _, g := range groups {
		var microseconds time.Duration
		stat, _ := os.ReadFile(string(g) + "/cpu.stat")
		_, _ = fmt.Sscanf(string(stat), "usage_usec %d", &microseconds)
		used += microseconds * time.Microsecond
	}
	return used
}

// take returns an empty group. Making one costs as much as running a small
// command, so they are used again.
func (c *cgroups) take() (cgroup, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, g := range slices.Backward(c.used) {
		if g.waitEmpty(0) {
			c.used = slices.Delete(c.used, i, i+1)
			return g, nil
		}
	}
	c.made++
	g := c.all + "/" + cgroup(strconv.Itoa(c.made))
	if err := os.Mkdir(string(g), 0o755); err != nil {
		return "", err
	}
	return g, g.set("pids.max", c.maxPIDs)
}

// release gives g back, and leaves its processes running.
func (c *cgroups) release(g cgroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used = append(c.used, g)
}

// destroy ends every process in g and removes it: some kernels kill whatever
// is later born into a group that was once killed.
func (g cgroup) destroy() {
	g.kill()
	g.waitEmpty(killTimeout)
	_ = unix.Rmdir(string(g))
}

func (g cgroup) kill() { _ = g.set("cgroup.kill", "1") }

func (g cgroup) set(file, value string) error {
	return os.WriteFile(string(g)+"/"+file, []byte(value), 0)
}

// waitEmpty reports whether g has no process left within the given time.
func (g cgroup) waitEmpty(timeout time.Duration) bool { return g.waitFor("populated 0", timeout) }

// waitFor reports whether cgroup.events has a line within the given time.
func (g cgroup) waitFor(line string, timeout time.Duration) bool {
	fd, err := unix.Open(string(g)+"/cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	events := make([]byte, 64)
	for deadline := time.Now().Add(timeout); ; {
		if _, err := unix.Pread(fd, events, 0); err == nil && bytes.Contains(events, []byte(line)) {
			return true
		}
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}, int(left.Milliseconds())+1)
	}
}
