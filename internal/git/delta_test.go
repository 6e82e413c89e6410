package git

import (
	"runtime"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestOnlyALargeFileThatResemblesItsBaseIsSearched(t *testing.T) {
	const size = 2 << 20
	base, other := expect.Noise(1, size), expect.Noise(2, size)
	edited := slices.Concat(other[:size/4], base[1:])
	expect.Equal(t, expect.Must(packfile.PatchDelta(base, smallDelta(base, edited))), edited)

	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	delta := smallDelta(base, other)
	runtime.ReadMemStats(&end)
	if took := end.TotalAlloc - start.TotalAlloc; delta != nil || took > size {
		t.Errorf("an unrelated file took %d bytes, for a delta of %d", took, len(delta))
	}
}
