package sparse_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
)

func TestAMirrorCatchesUpWithWritesAndHoles(t *testing.T) {
	const size = 4 << 20
	random, original, path := rand.New(rand.NewPCG(1, 0)), newFile(t), filepath.Join(t.TempDir(), "copy")
	expect.OK(t, original.Truncate(size))
	mirror := expect.Must(sparse.NewMirror(original.Name(), path))
	defer mirror.Close()
	for round := range 40 {
		var written []sparse.Extent
		for range 1 + random.IntN(8) {
			e := sparse.Extent{Offset: random.Int64N(size/2/512) * 512, Length: (1 + random.Int64N(1500)) * 512}
			switch written = append(written, e); random.IntN(3) {
			case 0:
				expect.OK(t, unix.Fallocate(int(original.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.Offset, e.Length))
			case 1:
				expect.Must(original.WriteAt(make([]byte, e.Length), e.Offset))
			default:
				expect.Must(original.WriteAt(expect.Noise(byte(random.Uint32()), int(e.Length)), e.Offset))
			}
		}
		if round%4 == 3 {
			written = append(written, sparse.Everything)
		}
		expect.OK(t, mirror.Update(t.Context(), sparse.Union(written)...))
		if !bytes.Equal(expect.Must(os.ReadFile(path)), expect.Must(os.ReadFile(original.Name()))) {
			t.Fatalf("the copy differs after %v", written)
		}
	}
}
