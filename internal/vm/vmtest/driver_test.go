package vmtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// layer makes an image whose /etc/layer and /etc/NAME both hold name.
func layer(t *testing.T, name string) string {
	t.Helper()
	tree, err := rootfs.New(t.TempDir())
	must(t, err)
	defer tree.Close()
	image := filepath.Join(t.TempDir(), name)
	must(t, errors.Join(
		tree.WriteFile("/etc/layer", []byte(name), 0o644),
		tree.WriteFile("/etc/"+name, []byte(name), 0o644),
		tree.WriteEROFS(t.Context(), image),
	))
	return image
}

func TestOneGuest(t *testing.T) {
	t.Setenv("A_SECRET_OF_THE_HOST", "x")
	c := newConfig(t)
	c.Layers = append(c.Layers, layer(t, "lower"), layer(t, "upper"))
	var console syncBuffer
	c.Console = &console
	g := boot(t, c)

	t.Run("has the size asked for and no network card", func(t *testing.T) {
		g.expect(t, `nproc; hostname; ls /sys/class/net; awk '/MemTotal/ { print ($2 > 440000 && $2 < 524288) }' /proc/meminfo`, "2\nrig\nlo\n1")
	})
	t.Run("stacks its layers in order", func(t *testing.T) {
		g.expect(t, "cat /etc/lower /etc/upper /etc/layer", "lowerupperupper")
	})
	t.Run("cannot write to a layer", func(t *testing.T) {
		before, err := os.ReadFile(c.Layers[1])
		must(t, err)
		g.expect(t, "blockdev --setrw /dev/vdc; dd if=/dev/zero of=/dev/vdc count=8 conv=fsync 2>/dev/null || echo refused", "refused")
		if after, _ := os.ReadFile(c.Layers[1]); !bytes.Equal(before, after) {
			t.Error("the layer changed")
		}
	})
	t.Run("is offered a cache to flush", func(t *testing.T) {
		g.expect(t, "cat /sys/block/vda/queue/write_cache", "write back")
	})
	t.Run("has a console", func(t *testing.T) {
		g.sh(t, "echo hello >/dev/console")
		eventually(t, "the console says hello", func() bool { return strings.Contains(console.String(), "hello") })
	})
	t.Run("runs in a confined VMM", func(t *testing.T) {
		if env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", g.PID())); err != nil || len(env) > 0 {
			t.Errorf("its environment is %q, %v", env, err)
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.PID()))
		must(t, err)
		// Firecracker has the driver's filter, which only observes, and then its own. Those of the
		// surroundings are counted in the parent, since this process's main thread may have started a VMM.
		filters := statusField(t, os.Getppid(), "Seccomp_filters") + map[string]int{spec.QEMU: 1, spec.Firecracker: 2}[bench.DriverName]
		for _, want := range []string{fmt.Sprintf("Seccomp_filters:\t%d\n", filters), "NoNewPrivs:\t1"} {
			if !strings.Contains(string(status), want) {
				t.Errorf("its status lacks %q", want)
			}
		}
	})
	t.Run("is the only writer of its disk", func(t *testing.T) {
		second := c
		second.Dir, second.BootTimeout = filepath.Join(t.TempDir(), "vm"), 20*time.Second
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if v, err := bench.Driver.Start(ctx, second.Spec); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second VM got %v, %v", v, err)
		}
	})
	t.Run("gives back the space of deleted files", func(t *testing.T) {
		used := func() int64 {
			info, err := os.Stat(c.Disk)
			must(t, err)
			return sparse.Allocated(info) >> 20
		}
		g.sh(t, "dd if=/dev/zero of=/big bs=1M count=100 conv=fsync")
		if used() < 100 {
			t.Fatalf("the disk takes only %d MiB", used())
		}
		g.sh(t, "rm /big; sync")
		eventually(t, "the disk shrinks", func() bool { return used() < 20 })
	})
	t.Run("keeps a stream whole through cut connections", func(t *testing.T) {
		input := make([]byte, 12<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(input)
		output := &cutter{guest: g, every: 1 << 20}
		exit, err := wire.Run(t.Context(), g.Open, wire.Command{Args: []string{"cat"}}, wire.Streams{Stdin: bytes.NewReader(input), Stdout: output, Stderr: io.Discard})
		must(t, err)
		if exit.Status != 0 || sha256.Sum256(output.Bytes()) != sha256.Sum256(input) || output.cuts < 10 {
			t.Errorf("status %d, %d of %d bytes, %d cuts", exit.Status, output.Len(), len(input), output.cuts)
		}
	})
	t.Run("stands still while paused, and then learns the time", func(t *testing.T) {
		must(t, g.Pause(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := wire.Clock.Call(ctx, g.Open, -24*time.Hour); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a paused guest answered with %v", err)
		}
		must(t, g.Resume(t.Context()))
		eventually(t, "the guest is a day behind", func() bool {
			now, err := wire.Clock.Call(t.Context(), g.Open, 0)
			return err == nil && time.Since(now) > time.Hour
		})
		must(t, g.SyncClock(t.Context()))
		checkClock(t, g)
	})
	t.Run("keeps flushed data when the plug is pulled", func(t *testing.T) {
		g.sh(t, "echo kept >/home/file; sync /home/file /home")
		g.Kill()
		if _, err := g.Dial(t.Context()); err == nil {
			t.Error("a dead VM took a connection")
		}
		g = boot(t, c)
		g.expect(t, "cat /home/file", "kept")

		// A panic must not leave a VMM spinning.
		if err := g.Script(t.Context(), "echo c >/proc/sysrq-trigger", nil); !strings.Contains(hint.Detail(err), "Kernel Offset") {
			t.Errorf("after a panic: %v\n%s", err, hint.Detail(err))
		}
		<-g.Done()
	})
}

// checkClock wants the guest's reading within a second of when it was asked for.
func checkClock(t *testing.T, g *guest) {
	t.Helper()
	before := time.Now()
	now, err := wire.Clock.Call(t.Context(), g.Open, 0)
	must(t, err)
	if now.Before(before.Add(-time.Second)) || now.After(time.Now().Add(time.Second)) {
		t.Errorf("the guest's clock is off by %v", now.Sub(before))
	}
}

// cutter cuts the connection after every so many bytes written to it.
type cutter struct {
	bytes.Buffer
	guest       *guest
	every, cuts int
}

func (c *cutter) Write(p []byte) (int, error) {
	if c.Len()/c.every > c.cuts {
		c.cuts++
		c.guest.cut()
	}
	return c.Buffer.Write(p)
}

func TestFailedBoots(t *testing.T) {
	for name, tt := range map[string]struct {
		spoil       func(t *testing.T, c *machine.Config)
		is          error
		says, shows string
	}{
		"init exits": {
			spoil: func(_ *testing.T, c *machine.Config) { c.Init = "/bin/true" },
			is:    vm.ErrExited, shows: "Kernel Offset",
		},
		"no answer": {
			spoil: func(_ *testing.T, c *machine.Config) { c.Init, c.BootTimeout = "/bin/cat", time.Second },
			says:  "no answer within 1s",
		},
		"not a kernel": {
			spoil: func(t *testing.T, c *machine.Config) { c.Kernel = layer(t, "junk") },
			says:  "did not boot",
		},
		"not an image": {
			spoil: func(_ *testing.T, c *machine.Config) { c.Layers = []string{c.Kernel} },
			says:  "mount /dev/vdb", shows: "erofs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newConfig(t)
			tt.spoil(t, &c)
			_, err := machine.Boot(t.Context(), bench.Driver, c)
			if err == nil || tt.is != nil && !errors.Is(err, tt.is) || !strings.Contains(err.Error(), tt.says) || !strings.Contains(hint.Detail(err), tt.shows) {
				t.Errorf("got %v\n%s", err, hint.Detail(err))
			}
			lock, err := flock.Try(c.Disk, flock.Exclusive)
			must(t, err) // or a VMM is left
			must(t, lock.Close())
		})
	}
}

// timerless is the driver under test, but its first kernel complains of its timer.
type timerless struct{ started []vm.VM }

func (d *timerless) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	v, err := bench.Driver.Start(ctx, spec)
	if d.started = append(d.started, v); len(d.started) == 1 {
		fmt.Fprintln(spec.Console, vm.NoTimer)
	}
	return v, err
}

func TestABootWithoutATimerIsRepeated(t *testing.T) {
	t.Parallel()
	driver, c := &timerless{}, newConfig(t)
	c.Bare = true
	m, err := machine.Boot(t.Context(), driver, c)
	must(t, err)
	defer m.Kill()
	if m.VM == driver.started[0] {
		t.Fatal("the first VM was kept")
	}
	<-driver.started[0].Done()
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
