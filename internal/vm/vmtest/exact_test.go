package vmtest

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/sparse"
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
