package vmtest

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/vm/guestram"
	"github.com/sandbox/sandbox/internal/wire"
)

// Each guest here adds to what is only in its RAM, and frees more for the balloon to take.
func TestExactThroughAChainOfSaves(t *testing.T) {
	t.Parallel()
	const work = `cd /dev/shm; head -c 1M /dev/urandom >$(hostname); cksum [a-z]* >/run/sums; head -c 8M /dev/zero >1; rm 1`
	const check = `cd /dev/shm; cksum [a-z]* | cmp - /run/sums && ls | wc -l`
	c := newConfig(t)
	c.RAM = 256 << 20
	g := boot(t, c)
	for _, step := range []struct {
		name, files     string
		isPatch, opaque bool // of the save, and of the VMM that it is restored into
	}{
		{"whole", "1", false, false},
		{"patched", "2", true, false},
		{"patched-again", "3", true, true},
		{"by-the-vmm", "4", false, false},
	} {
		g.sh(t, work)
		next := g.save(t, c)(step.name)
		g.Kill()
		if patch := guestram.In(next.Restore).Patch; (patch != "") != step.isPatch {
			t.Errorf("%s: the patch is %q", step.name, patch)
		}
		c, c.Opaque = next, step.opaque
		g = boot(t, c)
		must(t, os.RemoveAll(c.Restore))
		g.expect(t, check, step.files)
	}
}

// The VMM's own way to save is the judge. Each save of its state changes a few bytes, such as the
// count of vsock's events, so it is compared with one save before and one after.
func TestExactBesideTheVMMsOwnSave(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	c.RAM = 256 << 20
	first := boot(t, c)
	c = first.save(t, c)("second")
	first.Kill()
	g := boot(t, c)
	g.sh(t, "head -c 2M /dev/urandom >/dev/shm/noise; head -c 2M /dev/zero >/dev/shm/zeros")
	must(t, g.Freeze(t.Context()))
	save := func() []byte {
		dir := filepath.Join(t.TempDir(), "ram")
		must(t, g.Save(t.Context(), dir, func() {}))
		saved := guestram.In(dir)
		if whole := dir + ".merged"; saved.Patch != "" {
			must(t, saved.Merge(whole))
			saved.Base = whole
		}
		return mapFile(t, saved.Base)
	}
	ram := reflect.ValueOf(g.VM.(tap).VM).Elem().FieldByName("RAM").Interface().(*guestram.RAM)
	before, process := save(), ram.Process
	ram.Process = nil
	theirs := save()
	ram.Process = process
	after, base := save(), mapFile(t, guestram.In(c.Restore).Base)

	const page = 4096
	changed := 0
	for at := 0; at < len(theirs); at += page {
		same := func(a, b []byte) bool { return bytes.Equal(a[at:at+page], b[at:at+page]) }
		mayBeFreed := bench.DriverName == spec.Firecracker && same(before, base) && bytes.Count(theirs[at:at+page], []byte{0}) == page
		if !same(before, base) {
			changed += page
		}
		if same(theirs, before) || mayBeFreed {
			continue
		}
		for i := at; i < at+page; i++ {
			if theirs[i] < min(before[i], after[i]) || theirs[i] > max(before[i], after[i]) {
				t.Fatalf("the byte at %#x is %d, between saves that have %d and %d", i, theirs[i], before[i], after[i])
			}
		}
	}
	if changed < 2<<20 {
		t.Errorf("only %d bytes were in the patch", changed)
	}
}

func mapFile(t *testing.T, path string) []byte {
	t.Helper()
	f := expect.Must(os.Open(path))
	defer f.Close()
	content := expect.Must(unix.Mmap(int(f.Fd()), 0, int(expect.Must(f.Stat()).Size()), unix.PROT_READ, unix.MAP_SHARED))
	t.Cleanup(func() { _ = unix.Munmap(content) })
	return content
}

func TestExactCopyOfADiskInUse(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	g := boot(t, c)
	g.sh(t, `head -c 1M /dev/urandom >/run/noise; for i in $(seq 40); do cat /run/noise; done >/home/big; sync`)

	t.Run("the guest says where it has written", func(t *testing.T) {
		watch := wire.WatchWrites(t.Context(), g.Open)
		defer watch.Close()
		watch.Next(t.Context())
		g.sh(t, "dd if=/run/noise of=/home/more conv=fsync bs=1M; cat /home/big >/dev/null")
		chunks, isKnown := watch.Next(t.Context())
		if size := len(chunks) * wire.DiskChunk; !isKnown || size < 1<<20 || size > 8<<20 {
			t.Errorf("%d bytes, known: %v", size, isKnown)
		}
	})
	t.Run("the copy is the disk at the pause", func(t *testing.T) {
		g.sh(t, `setsid sh -c 'while i=$((i+1)); do
			dd if=/dev/urandom of=/home/big bs=4K count=1 seek=$((i*997%10000)) conv=notrunc,fsync; echo $i >/home/$i
		done' >/dev/null 2>&1 &
		until [ -e /home/2 ]; do sleep 0.1; done`)
		for range 3 {
			to := filepath.Join(t.TempDir(), "disk")
			_, err := g.FreezeWithCopy(t.Context(), c.Disk, to)
			must(t, err)
			disk, copied := sha256.New(), sha256.New()
			must(t, sparse.Hash(disk, c.Disk))
			must(t, sparse.Hash(copied, to))
			if !bytes.Equal(disk.Sum(nil), copied.Sum(nil)) {
				t.Error("the two differ")
			}
			must(t, g.Thaw(t.Context()))
		}
	})
}
