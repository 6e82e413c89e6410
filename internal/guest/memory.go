package guest

import (
	"errors"
	"log"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const commandPath = "/usr/local/bin/sandbox"

// offerMemory adds the services for the clone in wire.Memory.
func offerMemory(services wire.Mux, c *children, self func() ([]string, error)) *standby {
	wire.AttachMemory.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) {
		command, err := self()
		if err == nil {
			// A full disk or a wrecked system must not keep the notes from being saved.
			if err := installMemoryCommand(command); err != nil {
				log.Print(err)
			}
		}
		return wire.None{}, err
	})
	wire.WatchMemory.Handle(services, watchMemory)
	helpers := &standby{
		setting: func() (helperSetting, error) { return settingOfOwner(wire.Memory, nil) },
		start: func(s helperSetting) (helper, error) {
			return startHelper(c, self, wire.MemoryRole, nil, &syscall.SysProcAttr{
				Credential: &syscall.Credential{Uid: s.uid, Gid: s.gid},
				// A note that only root can read is saved too.
				AmbientCaps: []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER},
			})
		},
	}
	wire.Collect.Relay(services, helpers.open)
	wire.Deliver.Relay(services, helpers.open)
	return helpers
}

// installMemoryCommand lets any user run `sandbox memory` and git on the clone.
func installMemoryCommand(command []string) error {
	const safe = "[safe]\n\tdirectory = " + wire.Memory + "\n"
	script := "#!/bin/sh\nexport " + wire.GuestVariable + "=1 SANDBOX_MEMORY=\"${SANDBOX_MEMORY:-" + wire.Memory + "}\"\nexec " + strings.Join(command, " ") + " \"$@\"\n"
	return errors.Join(
		os.MkdirAll(path.Dir(commandPath), 0o755),
		rewrite(commandPath, func(string) string { return script }),
		os.Chmod(commandPath, 0o755),
		addGitSettings(safe),
	)
}

func watchMemory(s *wire.Stream, known string) (string, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return "", os.NewSyscallError("inotify_init", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	go func() {
		_, _, _ = s.Receive() // until the host hangs up
		_ = events.SetReadDeadline(time.Unix(1, 0))
	}()
	const gitDir = wire.Memory + "/.git/"
	for buffer := make([]byte, 4096); ; {
		head, _ := os.ReadFile(gitDir + "HEAD")
		branch := gitDir + strings.TrimSpace(strings.TrimPrefix(string(head), "ref: "))
		// Any of these may be missing, or have been replaced since the last turn.
		for _, dir := range []string{wire.Memory, gitDir, gitDir + "refs", path.Dir(branch)} {
			_, _ = unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_MOVE|unix.IN_DELETE)
		}
		text, _ := os.ReadFile(branch)
		if commit := strings.TrimSpace(string(text)); commit != known {
			return commit, nil
		}
		if _, err := events.Read(buffer); err != nil {
			return "", err
		}
	}
}
