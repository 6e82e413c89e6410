package qemu

import (
	"math"
	"sync"
	"time"
)

// tscKHz measures the host's time-stamp counter, which an emulated guest reads
// as its own. Left to measure it against an emulated timer, the guest's kernel
// fails whenever the host is busy, and then hangs without a word.
var tscKHz = sync.OnceValue(func() int64 {
	ticks0, time0 := sampleTSC()
	time.Sleep(3 * time.Millisecond)
	ticks1, time1 := sampleTSC()
	return (ticks1 - ticks0) * int64(time.Millisecond) / int64(time1.Sub(time0))
})

// sampleTSC reads both clocks at once: the best of several tries, since any
// one may be interrupted.
func sampleTSC() (ticks int64, at time.Time) {
	narrowest := int64(math.MaxInt64)
	for range 32 {
		before, now, after := readTSC(), time.Now(), readTSC()
		if after-before < narrowest {
			narrowest, ticks, at = after-before, before+(after-before)/2, now
		}
	}
	return ticks, at
}
