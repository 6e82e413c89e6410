package wire

import (
	"slices"
	"syscall"
	"testing"
)

// FuzzLocks compares Locks with a model that has the type of each byte.
func FuzzLocks(f *testing.F) {
	f.Add([]byte{0, 9, 1, 3, 2, 2, 4, 0, 0, 3, 2, 1, 10, 3, 1})
	f.Fuzz(func(t *testing.T, steps []byte) {
		var held Locks
		model := slices.Repeat([]int64{syscall.F_UNLCK}, 32)
		for ; len(steps) >= 3; steps = steps[3:] {
			l := Lock{First: int64(steps[0] % 16), Type: int64(steps[2] % 3)}
			l.Last = l.First + int64(steps[1]%16)
			held = held.With(l)
			for at := l.First; at <= l.Last; at++ {
				model[at] = l.Type
			}
		}
		ranges := 0
		for at, want := range model {
			if got, _ := held.Excluding(Lock{int64(at), int64(at), syscall.F_WRLCK}); got.Type != want {
				t.Fatalf("byte %d has the type %d in %v, want %d", at, got.Type, held, want)
			}
			if want != syscall.F_UNLCK && (at == 0 || model[at-1] != want) {
				ranges++
			}
		}
		if len(held) != ranges {
			t.Errorf("%v should be %d ranges", held, ranges)
		}
	})
}
