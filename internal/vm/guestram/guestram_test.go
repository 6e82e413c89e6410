package guestram

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
)

const ramSize = leastPatchLimit + 16<<20

// vmm maps RAM in this process as Firecracker does in its own, in two regions.
type vmm struct {
	*RAM
	regions [][]byte
	// free has the pages that were given back, and not written since.
	free map[*byte]bool
}

func start(t *testing.T, saved Saved) vmm {
	t.Helper()
	v := vmm{RAM: expect.Must(New(ramSize, saved.Base, filepath.Join(t.TempDir(), "link"))), free: map[*byte]bool{}}
	t.Cleanup(v.Close)
	v.Process = expect.Must(OpenProcess(os.Getpid()))
	fd, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS
	if saved.Base != "" {
		f := expect.Must(os.Open(saved.Base))
		defer f.Close()
		fd, flags = int(f.Fd()), unix.MAP_PRIVATE
	}
	for _, part := range []sparse.Extent{{Length: 8 << 20}, {Offset: 8 << 20, Length: ramSize - 8<<20}} {
		region := expect.Must(unix.Mmap(fd, part.Offset, int(part.Length), unix.PROT_READ|unix.PROT_WRITE, flags))
		t.Cleanup(func() { _ = unix.Munmap(region) })
		v.regions = append(v.regions, region)
		v.Process.Regions = append(v.Process.Regions, sparse.Extent{Offset: int64(uintptr(unsafe.Pointer(&region[0]))), Length: part.Length})
	}
	if saved.Patch != "" {
		expect.OK(t, sparse.Apply(v.Process, saved.Patch))
	}
	return v
}

// work writes noise or zeros, reads, or gives pages back as a balloon does.
func (v vmm) work(t *testing.T, random *rand.Rand) {
	t.Helper()
	page, region := os.Getpagesize(), v.regions[random.IntN(len(v.regions))]
	part := region[random.IntN(8<<20/page)*page:]
	part = part[:min(len(part), (1+random.IntN(300))*page)]
	action := random.IntN(5)
	for p := range slices.Chunk(part, page) {
		if v.free[&p[0]] {
			clear(p)
		}
		v.free[&p[0]] = action == 3
	}
	switch action {
	case 0:
		clear(part)
	case 1:
		part[random.IntN(len(part))]++
	case 2:
		_ = bytes.Count(part, []byte{1})
	case 3:
		expect.Must(unix.MmapPtr(-1, 0, unsafe.Pointer(&part[0]), uintptr(len(part)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	default:
		copy(part, expect.Noise(byte(random.Uint32()), len(part)))
	}
}

// save checks that the files hold the RAM as it was when the VM could run on.
func (v vmm) save(t *testing.T) (Saved, []byte) {
	t.Helper()
	dir := t.TempDir()
	var want []byte
	expect.OK(t, v.Save(t.Context(), dir, func() {
		want = slices.Concat(v.regions...)
		v.regions[1][len(v.regions[1])-1]++
	}))
	saved := In(dir)
	whole := saved.Base
	if saved.Patch != "" {
		whole = filepath.Join(t.TempDir(), "merged")
		expect.OK(t, saved.Merge(whole))
	}
	got, offset := expect.Must(os.ReadFile(whole)), 0
	for _, region := range v.regions {
		for p := range slices.Chunk(region, os.Getpagesize()) {
			mayDiffer := v.free[&p[0]] && saved.Patch != ""
			if !mayDiffer && !bytes.Equal(got[offset:][:len(p)], want[offset:][:len(p)]) {
				t.Fatalf("%+v differs from the RAM at %d", saved, offset)
			}
			offset += len(p)
		}
	}
	return saved, got
}

func TestChainsOfSavesAndRestoresAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	v := start(t, Saved{})
	for step := range 12 {
		for range 20 {
			v.work(t, random)
		}
		isLarge := step == 7
		if isLarge {
			for p := range slices.Chunk(v.regions[1], os.Getpagesize()) {
				delete(v.free, &p[0])
			}
			copy(v.regions[1], expect.Noise(2, leastPatchLimit+1<<20))
		}
		saved, want := v.save(t)
		expect.Equal(t, saved.Patch == "", step == 0 || isLarge)
		if step%3 == 2 {
			v = start(t, saved)
			expect.OK(t, os.RemoveAll(filepath.Dir(saved.Base)))
			expect.Equal(t, bytes.Equal(slices.Concat(v.regions...), want), true)
		}
	}
}

func TestASaveWritesOnlyWhatHasChanged(t *testing.T) {
	v := start(t, Saved{})
	copy(v.regions[1], expect.Noise(1, 4<<20))
	first, _ := v.save(t)
	second, _ := v.save(t)
	expect.Equal(t, os.SameFile(expect.Must(os.Stat(first.Base)), expect.Must(os.Stat(second.Base))), true)
	if size := expect.Must(os.Stat(second.Patch)).Size(); size > 5000 {
		t.Errorf("one changed byte took %d", size)
	}
}

func TestDamagedFilesAreRefused(t *testing.T) {
	v := start(t, Saved{})
	saved, _ := v.save(t)
	_, err := v.Process.WriteAt([]byte("ab"), ramSize-1)
	expect.Error(t, err, "beyond the guest's")
	expect.OK(t, os.Truncate(saved.Base, ramSize/2))
	_, err = New(ramSize, saved.Base, "")
	expect.Error(t, err, "does not hold 64 MiB")
}
