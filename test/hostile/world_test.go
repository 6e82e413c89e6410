package hostile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/vm/qemu"
)

// world is a user's files, with a project whose sandbox has the stand-in for its guest.
type world struct {
	*testing.T
	dir   string
	guest *guest
	peak  int64
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, dir: t.TempDir(), guest: &guest{armed: map[string]func(*call){}, memoryCap: memoryCap}}
	expect.Files{
		"outside/canary": "untouched", "shared/mine": "", "out/mine": "",
		"project/sandbox.toml": "", "project/mine": "", "build/sandbox.toml": `setup = ["true"]`,
		".config/sandbox/agents/plain.toml": `command = "vmm"`, // any small program on PATH
	}.Write(t, w.dir)
	for _, given := range []string{"shared", "project"} {
		expect.OK(t, os.Symlink(outside, w.path(given, "exit")))
	}
	w.fillCache()
	ctx, stop := context.WithCancel(context.Background())
	go w.guest.watch(ctx, w.dir)
	t.Cleanup(func() {
		defer stop()
		w.run("rm", "-f", "box")
		w.reap()
		t.Logf("no process took more than %d MiB", w.peak>>20)
	})
	return w
}

func (w *world) path(elem ...string) string { return filepath.Join(w.dir, filepath.Join(elem...)) }

// fillCache passes the stand-in off as QEMU, so the binary under test needs no hook.
func (w *world) fillCache() {
	cache, library := store.Store{Dir: w.path("cache")}, images.Library{}
	forge := func(recipe store.Recipe, file, from string) store.Artifact {
		recipe.Plan = func(context.Context) (store.Plan, error) {
			return store.Plan{Build: func(_ context.Context, out, _ string) error {
				return os.WriteFile(filepath.Join(out, file), expect.Must(os.ReadFile(from)), 0o755)
			}}, nil
		}
		return expect.Must(cache.Ensure(w.Context(), recipe))
	}
	forge(library.QEMU(), qemu.Loader, standIn)
	forge(library.Kernel(), images.KernelFile, os.DevNull)
	forge(library.NoVNC(), "index.html", os.DevNull)
	for _, a := range []store.Artifact{bench.Image, bench.BlankDisk} {
		pinned := expect.Must(a.Pin(w.path("cache/trees", a.Digest), filepath.Join(bench.Dir, "copies")))
		// These are hard links into the shared cache. Another test that builds on the image makes them
		// read-only, which must change nothing that a guard has seen.
		for _, f := range pinned.Files {
			expect.OK(w, os.Chmod(pinned.Path(f.Path), 0o444))
		}
		expect.OK(w, os.Symlink("../trees/"+a.Digest, w.path("cache/refs", a.Name)))
	}
	// The headless image is there by now, so only the desktop's layers are forged.
	expect.Must(library.Image(w.Context(), images.Spec{Base: images.Desktop}, func(_ context.Context, recipe store.Recipe) (store.Artifact, error) {
		return forge(recipe, images.LayerFile, os.DevNull), nil
	}))
}

// command is a running command of the user's.
type command struct {
	*exec.Cmd
	stderr bytes.Buffer
	// wait fails the test if the command has hung, crashed, grown too large or passed on an escape.
	wait func() error
}

func (w *world) command(args ...string) *command {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c := &command{Cmd: exec.CommandContext(ctx, bench.Binary, args...)}
	c.Dir, c.Stderr = w.path("project"), &c.stderr
	// With no package manager on PATH, the guest is allowed no real mirror.
	c.Env = append(bench.Environment(w.dir), "PATH="+bench.Dir, "SANDBOX_DEBIAN_MIRROR="+emptyMirror,
		"SANDBOX_NAME=box", "SANDBOX_DRIVER=qemu", "SANDBOX_CACHE="+w.path("cache"))
	c.wait = func() error {
		defer cancel()
		err := c.Wait()
		if ctx.Err() != nil {
			w.Fatalf("%q hangs:\n%.2000s", args, &c.stderr)
		}
		w.checkText(fmt.Sprint(args), c.stderr.String())
		w.checkMemory(fmt.Sprint(args), c.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		return err
	}
	return c
}

// run runs a command that may fail.
func (w *world) run(args ...string) {
	c := w.command(args...)
	expect.OK(w, c.Start())
	if err := c.wait(); err != nil {
		w.Logf("%q: %v: %.200q", args, err, &c.stderr)
	}
}

// sandbox runs a command that must work.
func (w *world) sandbox(args ...string) string {
	w.Helper()
	var stdout strings.Builder
	c := w.command(args...)
	c.Stdout = &stdout
	expect.OK(w, c.Start())
	if err := c.wait(); err != nil {
		w.Fatalf("%q: %v\n%s", args, err, &c.stderr)
	}
	return stdout.String()
}

func (w *world) checkText(source, text string) {
	if strings.ContainsAny(text, "\x1b\a") || strings.Contains(text, "goroutine ") {
		w.Errorf("%s has an escape or a crash: %.2000q", source, text)
	}
}

func (w *world) checkMemory(process string, peakKiB int64) {
	w.peak = max(w.peak, peakKiB<<10)
	if peakKiB<<10 > w.guest.memoryCap {
		w.Errorf("%s took %d MiB, and may take %d", process, peakKiB>>10, w.guest.memoryCap>>20)
	}
}

// reap waits for the supervisors, which this process adopts. The peak of one
// that a command has waited for itself counts as that command's.
func (w *world) reap() {
	for _, pid := range w.guest.started() {
		var usage unix.Rusage
		var status unix.WaitStatus
		for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
			ended, err := unix.Wait4(pid, &status, unix.WNOHANG, &usage)
			if ended == pid || errors.Is(err, unix.ECHILD) {
				break
			}
			if time.Now().After(deadline) {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		if status != 0 {
			w.Errorf("a supervisor crashed or hung: status %#x", status)
		}
		w.checkMemory("a supervisor", usage.Maxrss)
	}
}

// files describes all but the sandbox's directory and what is at or below the
// given paths. No path is exempt that leads through a .git, a vault's aside.
func (w *world) files(given ...string) map[string]string {
	found := map[string]string{}
	expect.OK(w, fs.WalkDir(os.DirFS(w.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		isGiven := slices.ContainsFunc(given, func(p string) bool { return strings.HasPrefix(path+"/", p+"/") })
		switch {
		case path == "home/sandboxes", path == "home/undo", path == "home/projects", isGiven && (path == "vault/.git" || path == "cache"):
			return fs.SkipDir
		case err != nil, isGiven && !strings.Contains(strings.ToLower(path), "/.git"), path == "home/reserve", path == "home/space.lock":
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if found[path] = info.Mode().String(); !info.IsDir() {
			found[path] += fmt.Sprint(" ", info.Size(), " ", info.ModTime())
		}
		if strings.HasPrefix(path, "outside") {
			found[path] += fmt.Sprint(" ", info.Sys().(*syscall.Stat_t).Ctim)
		}
		return nil
	}))
	return found
}

// guard returns a function that checks what no guest may have done meanwhile.
func (w *world) guard(given ...string) (check func(after string)) {
	before := w.files(given...)
	return func(after string) {
		now := w.files(given...)
		both := maps.Clone(before)
		maps.Copy(both, now)
		for path := range both {
			if before[path] != now[path] {
				w.Errorf("after %s, %s has changed from %q to %q", after, path, before[path], now[path])
			}
		}
		before = now
	}
}

func (w *world) await(what string, done <-chan struct{}) {
	w.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		w.Fatalf("%s was never called for, or never ended", what)
	}
}
