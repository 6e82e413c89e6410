package vmtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// save checkpoints g, which runs on, and returns how to start copies of it.
func (g *guest) save(t *testing.T, c machine.Config) func(hostname string) machine.Config {
	t.Helper()
	dir := t.TempDir()
	_, err := g.FreezeWithCopy(t.Context(), c.Disk, dir+"/disk")
	must(t, err)
	must(t, g.Save(t.Context(), dir+"/ram", func() {}))
	must(t, g.Thaw(t.Context()))
	return func(hostname string) machine.Config {
		own, clone := t.TempDir(), c
		clone.Dir, clone.Disk, clone.Restore, clone.Hostname = own+"/vm", own+"/disk", dir+"/ram", hostname
		clone.Base = own + "/base"
		must(t, sparse.Copy(dir+"/disk", clone.Disk))
		return clone
	}
}

func fingerprint(t *testing.T, dir string) (sum string, allocated int64) {
	t.Helper()
	files, err := filepath.Glob(dir + "/*")
	must(t, err)
	h := sha256.New()
	for _, file := range files {
		info, err := os.Stat(file)
		must(t, err)
		must(t, sparse.Hash(h, file))
		allocated += sparse.Allocated(info)
	}
	return string(h.Sum(nil)), allocated
}

// privateMiB is the memory that the VMM shares with no one.
func (g *guest) privateMiB(t *testing.T) int {
	t.Helper()
	return statusField(t, g.PID(), "RssAnon") >> 10
}

func statusField(t *testing.T, pid int, name string) (number int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	_, value, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(value, &number)
	must(t, err)
	return number
}

func TestSnapshots(t *testing.T) {
	t.Parallel()
	// The first guest is saved before it has seen a drive, and then gets others.
	bare := newConfig(t)
	c := bare
	bare.Bare, bare.Disk, bare.Layers = true, layer(t, "placeholder"), []string{layer(t, "placeholder")}
	c.Restore = boot(t, bare).save(t, bare)("").Restore
	source := boot(t, c)
	source.expect(t, "blockdev --getsize64 /dev/vda", "274877906944")

	source.sh(t, "echo disk >/home/file; echo ram >/run/file; head -c 100M /dev/zero | tr '\\0' x >/dev/shm/big; setsid sleep 9000 >/dev/null 2>&1 &")
	input, feed := io.Pipe()
	var output syncBuffer
	ended := make(chan error, 1)
	go func() {
		_, err := wire.Run(t.Context(), source.Open, wire.Command{Args: []string{"cat"}}, wire.Streams{Stdin: input, Stdout: &output, Stderr: &output})
		ended <- err
	}()
	lines := bytes.Repeat([]byte("a line that is on its way\n"), 200_000)
	go func() { _, _ = feed.Write(lines) }()
	eventually(t, "cat is under way", func() bool { return output.String() != "" })
	clone := source.save(t, c)
	saved, allocated := fingerprint(t, clone("").Restore)

	t.Run("a command survives a save", func(t *testing.T) {
		_, _ = feed.Write([]byte("the end"))
		must(t, feed.Close())
		must(t, <-ended)
		if output.String() != string(lines)+"the end" {
			t.Errorf("got %d of %d bytes", len(output.String()), len(lines))
		}
	})
	t.Run("unused RAM takes no space", func(t *testing.T) {
		if allocated > c.RAM*3/4 {
			t.Errorf("%d MiB for %d MiB of RAM", allocated>>20, c.RAM>>20)
		}
	})
	source.sh(t, "echo later | tee /home/file /run/file")
	source.Kill()

	oneConfig := clone("one")
	one, two := boot(t, oneConfig), boot(t, clone("two"))
	t.Run("a clone has the files and processes of that moment, but not its commands", func(t *testing.T) {
		one.expect(t, "cat /home/file /run/file; pgrep -cx sleep", "disk\nram\n1")
		eventually(t, "cat has gone", func() bool { return one.sh(t, "pgrep -cx cat || true") == "0" })
	})
	t.Run("each clone is its own machine", func(t *testing.T) {
		const random = "head -c 16 /dev/urandom | od -x"
		if one.sh(t, random) == two.sh(t, random) {
			t.Error("the clones have the same random numbers")
		}
		checkClock(t, two)
		one.sh(t, "echo one | tee /home/file /run/file; sync")
		two.expect(t, "hostname; cat /etc/hostname /home/file /run/file", "two\ntwo\ndisk\nram")
	})
	t.Run("clones share what they only read", func(t *testing.T) {
		before := two.privateMiB(t)
		two.expect(t, "tr -d x </dev/shm/big | wc -c", "0")
		if grown := two.privateMiB(t) - before; grown > 50 {
			t.Errorf("reading 100 MiB took %d MiB", grown)
		}
		if after, _ := fingerprint(t, oneConfig.Restore); after != saved {
			t.Error("the snapshot has changed")
		}
	})
	t.Run("a clone can be saved in turn, even with its snapshot deleted", func(t *testing.T) {
		must(t, os.RemoveAll(oneConfig.Restore))
		boot(t, one.save(t, oneConfig)("three")).expect(t, "cat /home/file /run/file; tr -d x </dev/shm/big | wc -c", "one\none\n0")
	})
	// QEMU cannot drop pages that it maps from a file, short of punching the file.
	if bench.DriverName == spec.Firecracker {
		t.Run("freed RAM returns to the host", func(t *testing.T) {
			two.sh(t, "head -c 120M /dev/zero >/dev/shm/more")
			peak := two.privateMiB(t)
			two.sh(t, "rm /dev/shm/more")
			eventually(t, "the VMM shrinks", func() bool { return two.privateMiB(t) < peak-60 })
		})
	}
}

func TestASaveThatWasGivenUpDoesNotSpoilTheNext(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	g := boot(t, c)
	g.sh(t, "echo ram >/run/file")
	must(t, g.Freeze(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if g.Save(ctx, t.TempDir()+"/ram", func() {}) == nil {
		t.Fatal("the save was not given up")
	}
	must(t, g.Thaw(t.Context()))
	boot(t, g.save(t, c)("clone")).expect(t, "cat /run/file", "ram")
}
