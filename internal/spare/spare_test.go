package spare

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
)

const diskSize = 1 << 20

// scribble writes a few runs of noise or zeros at random places.
func scribble(t *testing.T, random *rand.Rand, path string) {
	t.Helper()
	f := expect.Must(os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600))
	defer f.Close()
	expect.OK(t, f.Truncate(diskSize))
	for range random.IntN(8) {
		data := expect.Noise(byte(random.Int()), 1+random.IntN(150_000))
		if random.IntN(3) == 0 {
			clear(data)
		}
		expect.Must(f.WriteAt(data, random.Int64N(int64(diskSize-len(data)+1))))
	}
}

func pack(t *testing.T, disk, digest string) Original {
	t.Helper()
	var packed bytes.Buffer
	f := expect.Must(os.Open(disk))
	defer f.Close()
	expect.OK(t, sparse.Pack(&packed, f))
	expect.OK(t, os.WriteFile(disk+".packed", packed.Bytes(), 0o600))
	return Original{disk + ".packed", digest}
}

func TestASpareHasNothingThatAGuestHasWritten(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	store := Store{filepath.Join(dir, "spares")}
	for round := range 100 {
		disk := filepath.Join(dir, fmt.Sprint(round))
		scribble(t, random, disk)
		want, original := expect.Must(os.ReadFile(disk)), pack(t, disk, fmt.Sprint(round))
		expect.Equal(t, store.Take(original, disk), false)
		scribble(t, random, disk)
		used := store.Retain(original, disk)
		expect.OK(t, os.Remove(disk))
		expect.OK(t, Recycle(used.path, used.packed, used.spare))
		expect.Equal(t, store.Retain(original, original.Packed), nil)
		if !store.Take(original, disk) || !bytes.Equal(expect.Must(os.ReadFile(disk)), want) {
			t.Fatalf("round %d: the spare is missing, or differs from its original", round)
		}
	}
}

func TestADiskThatASandboxKeepsIsLeftAlone(t *testing.T) {
	dir := expect.Files{"disk": "work"}.Write(t, t.TempDir())
	Store{dir + "/spares"}.Retain(Original{"/dev/null", "a"}, dir+"/disk").Release()
	expect.Equal(t, len(expect.Must(os.ReadDir(dir+"/spares"))), 0)
	expect.Equal(t, string(expect.Must(os.ReadFile(dir+"/disk"))), "work")
}

func TestFewSparesAreKeptAndNoneOfADamagedOriginal(t *testing.T) {
	dir := t.TempDir()
	store, disk := Store{dir + "/spares"}, dir+"/disk"
	recycle := func(digest string, isDamaged bool) error {
		expect.OK(t, os.WriteFile(disk, []byte("content"), 0o600))
		original := pack(t, disk, digest)
		if isDamaged {
			expect.OK(t, os.Truncate(original.Packed, 18))
		}
		used := store.Retain(original, disk)
		expect.OK(t, os.Remove(disk))
		return Recycle(used.path, used.packed, used.spare)
	}
	expect.Error(t, recycle("damaged", true), "read a packed file")
	expect.Equal(t, len(expect.Must(os.ReadDir(store.Dir))), 0)
	for i := range most + 2 {
		expect.OK(t, recycle(fmt.Sprint(i), false))
	}
	expect.Equal(t, len(expect.Must(os.ReadDir(store.Dir))), most)
}
