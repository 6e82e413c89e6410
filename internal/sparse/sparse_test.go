package sparse_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
)

func newFile(t *testing.T) *os.File {
	f := expect.Must(os.CreateTemp(t.TempDir(), ""))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func pack(t *testing.T, size int64, pieces map[int64][]byte) []byte {
	f := newFile(t)
	expect.OK(t, f.Truncate(size))
	for offset, data := range pieces {
		expect.Must(f.WriteAt(data, offset))
	}
	var packed bytes.Buffer
	expect.OK(t, sparse.Pack(&packed, f))
	return packed.Bytes()
}

func TestRoundTripKeepsDataAndDropsZeros(t *testing.T) {
	for name, c := range map[string]struct {
		size, most int64
		pieces     map[int64][]byte
	}{
		"empty":         {0, 0, nil},
		"all hole":      {256 << 30, 0, nil},
		"written zeros": {4 << 20, 4096, map[int64][]byte{0: append(make([]byte, 3<<20), 1)}},
		"odd end":       {8<<30 + 3, 8192, map[int64][]byte{1: {1}, 8 << 30: {1, 2, 3}}},
		"a long run":    {1 << 30, 3 << 20, map[int64][]byte{4095: expect.Noise(1, 5<<19)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFile(t)
			expect.OK(t, sparse.Unpack(f, bytes.NewReader(pack(t, c.size, c.pieces))))
			info := expect.Must(f.Stat())
			expect.Equal(t, info.Size(), c.size)
			if used := sparse.Allocated(info); used > c.most+256<<10 {
				t.Errorf("the copy takes %d bytes for %d of data", used, c.most)
			}
			for offset, want := range c.pieces {
				got := make([]byte, len(want))
				expect.Must(f.ReadAt(got, offset))
				expect.Equal(t, bytes.Equal(got, want), true)
			}
		})
	}
}

func TestAStreamThatIsCutAnywhereIsRefused(t *testing.T) {
	packed, f := pack(t, 5, map[int64][]byte{0: []byte("hello")}), newFile(t)
	for n := range packed {
		expect.Error(t, sparse.Unpack(f, bytes.NewReader(packed[:n])), "read a packed file")
	}
}
