package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// watcherScript prints the content of the file "edited" whenever inotify reports a change in its folder.
const watcherScript = `
import ctypes, os
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b".", 0x88)
print("ready", flush=True)
while os.read(fd, 65536):
    print(open("edited").read(), flush=True)
`

// hotReload times an edit in a folder of the host's, until a watcher in the named sandbox has read it.
func (b *bench) hotReload(figure, name, hostDir, guestDir string) {
	watcher := b.command("exec", name, "-w", guestDir, "--", "python3", "-c", watcherScript)
	out, err := watcher.StdoutPipe()
	if !b.ok(err) || !b.ok(watcher.Start()) {
		return
	}
	defer func() {
		_ = watcher.Process.Signal(syscall.SIGTERM)
		_ = watcher.Wait()
	}()
	lines := bufio.NewScanner(out)
	await := func(want string) {
		for lines.Scan() {
			if lines.Text() == want {
				return
			}
		}
		b.ok(errors.New("the watcher has ended"))
	}
	await("ready")
	// A person's edits are further apart than this, and the sandbox is idle between them.
	pause := func() time.Duration { time.Sleep(500 * time.Millisecond); return 0 }
	edit := func() time.Duration {
		start := time.Now()
		text := fmt.Sprint(start.UnixNano())
		if b.ok(os.WriteFile(filepath.Join(hostDir, "edited"), []byte(text), 0o644)) {
			await(text)
		}
		return time.Since(start)
	}
	took := medians(b.scaled(15), after(pause, edit), after(pause, b.timed("exec", name, "--", "true")))
	b.ratio(figure, took[0], "`exec -- true`", took[1], 5)
}
