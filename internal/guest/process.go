package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// process is a command that has started.
type process struct {
	pid   int
	ended <-chan syscall.WaitStatus
	// stops is nil without a terminal.
	stops   chan syscall.WaitStatus
	group   cgroup
	command wire.Command
	// oomKills is the count of cgroups.oomKills before it started.
	oomKills int
	*stdio
}

// startError is a command's own failure to start, which a shell reports with
// status 126 or 127.
type startError struct {
	status  uint8
	problem string
}

func (e startError) Error() string { return e.problem }

func (g *initState) start(cmd wire.Command) (_ *process, err error) {
	g.folders.refresh()
	if cmd.AsImage {
		if cmd, err = asImage(cmd); err != nil {
			return nil, err
		}
	}
	who, err := lookUp(cmp.Or(cmd.User, wire.User))
	if err != nil {
		return nil, err
	}
	dir := absolute(string(cmd.Dir))
	if cmd.MakeDir {
		_ = owned.MkdirAll(dir) // if not, the error is the next one
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, hint.With(fmt.Errorf("the sandbox has no directory %s", dir), "create it first, or start in another")
	}
	cmd.Env = append(g.variables(), cmd.Env...)
	env := environment(who, cmd)
	program, args := who.shell, []string{"-" + path.Base(who.shell)}
	if len(cmd.Args) > 0 {
		args = cmd.Args
		if program, err = findProgram(args[0], env, dir); err != nil {
			return nil, err
		}
	} else if unix.Access(program, unix.X_OK) != nil {
		return nil, startError{127, "the sandbox has no shell at " + program + "; run a program with `sandbox exec`"}
	}

	p := &process{command: cmd, oomKills: g.groups.oomKills()}
	if p.stdio, err = newStdio(cmd.Terminal, who); err != nil {
		return nil, err
	}
	defer p.closeChildEnds()
	if p.isTerminal {
		p.stops = make(chan syscall.WaitStatus, 4)
	}
	if p.group, err = g.groups.take(); err == nil {
		if err = g.spawn(p, program, args, &syscall.ProcAttr{Dir: dir, Env: env}, who); err != nil {
			g.groups.release(p.group)
		}
	}
	if err != nil {
		p.close()
		return nil, explain(err, args[0])
	}
	return p, nil
}

// variables returns those that the host has set for every command.
func (g *initState) variables() []string {
	return slices.Concat(g.harness.environment(), g.network.environment())
}

func (g *initState) spawn(p *process, program string, args []string, attr *syscall.ProcAttr, who account) error {
	group, err := unix.Open(string(p.group), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open cgroup", err)
	}
	defer unix.Close(group)
	attr.Files = p.childEnds[:]
	attr.Sys = &syscall.SysProcAttr{
		Credential: &who.credential, Setsid: true, Setctty: p.isTerminal,
		UseCgroupFD: true, CgroupFD: group,
	}
	g.starting.Lock()
	defer g.starting.Unlock()
	program, args = g.folders.viaLauncher(program, args, attr)
	p.pid, p.ended, err = g.children.startWithStops(program, args, attr, p.stops)
	if errors.Is(err, syscall.ENOEXEC) {
		// As in a shell, a script needs no #! line.
		p.pid, p.ended, err = g.children.startWithStops("/bin/sh", slices.Concat([]string{"sh", program}, args[1:]), attr, p.stops)
	}
	return err
}

func explain(err error, name string) error {
	errno, fromExec := err.(syscall.Errno) //nolint:errorlint // only ForkExec returns a bare Errno
	switch {
	case !fromExec:
		return err
	case errno == syscall.EAGAIN || errno == syscall.ENOMEM:
		return hint.With(fmt.Errorf("the sandbox has no room for another process: %w", err), "restart it with `sandbox down`")
	case errno == syscall.ENOENT:
		return startError{127, fmt.Sprintf("%s: %v", name, err)}
	default:
		return startError{126, fmt.Sprintf("%s: %v", name, err)}
	}
}

// absolute keeps a final "/" or "/.", which mean something to cp.
func absolute(name string) string {
	switch {
	case name == "":
		return wire.Workspace
	case path.IsAbs(name):
		return name
	case name == "~" || strings.HasPrefix(name, "~/"):
		who, _ := lookUp(wire.User)
		return who.home + name[1:]
	default:
		return wire.Workspace + "/" + name
	}
}

// environment builds a command's variables from scratch. It inherits none from init or the host.
func environment(who account, cmd wire.Command) []string {
	env := []string{
		"PATH=" + path.Join(who.home, ".local/bin") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + who.home, "USER=" + who.name, "LOGNAME=" + who.name, "SHELL=" + who.shell, "LANG=" + defaultLocale,
	}
	if cmd.Terminal != nil {
		env = append(env, "TERM="+knownTerminal(cmd.Terminal.Type))
	}
	if zone := timeZone(cmd.LocalTime); zone != "" {
		env = append(env, "TZ="+zone)
	}
	for _, entry := range append(imageEnv(who), cmd.Env...) {
		key, value, _ := strings.Cut(entry, "=")
		if key == "PATH" {
			entry = "PATH=" + strings.Join(splitAtPath(value), pathIn(env))
		}
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, key+"=") })
		env = append(env, entry)
	}
	replaceMissingLocales(env, "/")
	return env
}

// knownTerminal stands in for terminals that the image has no description of.
func knownTerminal(name string) string {
	for _, dir := range []string{"/etc/terminfo", "/usr/share/terminfo", "/lib/terminfo"} {
		if name != "" && unix.Access(path.Join(dir, name[:1], name), unix.R_OK) == nil {
			return name
		}
	}
	return "xterm-256color"
}

func findProgram(name string, env []string, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for candidate := range strings.SplitSeq(pathIn(env), ":") {
		if !path.IsAbs(candidate) {
			candidate = path.Join(dir, candidate)
		}
		candidate = path.Join(candidate, name)
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
			return candidate, nil
		}
	}
	if strings.Contains(name, " ") {
		return "", startError{127, name + ": command not found; for a line of shell, put sh -c before it"}
	}
	return "", startError{127, name + ": command not found"}
}
