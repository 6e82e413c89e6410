package state

import (
	"context"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/flock"
)

const maxLogSize = 1 << 20

func TestALogIsBoundedAndKeepsItsLatestLinesInOrder(t *testing.T) {
	h := Home(t.TempDir())
	d := plant(t, h, "a", "")
	const lines, perFile = 3500, maxLogSize / 1024
	var w *LogWriter
	for i := range lines {
		if i%1500 == 0 { // as after a restart
			w = &LogWriter{Log: d.ConsoleLog()}
		}
		expect.Must(fmt.Fprintf(w, "%1023d\n", i))
	}
	expect.Equal(t, expect.Must(os.Stat(d.ConsoleLog().Path+olderLogSuffix)).Size(), maxLogSize)
	next := 2 * perFile
	expect.OK(t, d.ReadLog(t.Context(), d.ConsoleLog(), false, func(line string) {
		expect.Equal(t, line, fmt.Sprintf("%1023d", next))
		next++
	}))
	expect.Equal(t, next, lines)
	expect.Is(t, h.dir("b").ReadLog(t.Context(), d.ConsoleLog(), false, nil), ErrNotFound)
}

func TestFollowingALogLastsUntilTheSandboxStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := Home(t.TempDir())
		d := plant(t, h, "a", "")
		running := expect.Must(flock.Try(d.RunLock(), flock.Exclusive))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect.Is(t, d.ReadLog(ctx, d.ConsoleLog(), true, nil), context.DeadlineExceeded)

		go func() {
			defer running.Close()
			w := &LogWriter{Log: d.ConsoleLog()}
			for _, size := range []int{1, maxLogSize, 2, maxLogSize, 3} {
				time.Sleep(time.Second)
				_, _ = w.Write(append(make([]byte, size), '\n'))
			}
		}()
		var sizes []int
		expect.OK(t, d.ReadLog(t.Context(), d.ConsoleLog(), true, func(line string) { sizes = append(sizes, len(line)) }))
		expect.Equal(t, sizes, []int{1, maxLogSize, 2, maxLogSize, 3})
	})
}
