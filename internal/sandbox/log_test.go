package sandbox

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

func TestALogIsBoundedAndKeepsItsLatestLinesInOrder(t *testing.T) {
	m := &Manager{Home: t.TempDir()}
	d := plant(t, m, "a", "")
	const lines, perFile = 3500, maxLogSize / 1024
	var w *logWriter
	for i := range lines {
		if i%1500 == 0 { // as after a restart
			w = &logWriter{path: d.log()}
		}
		expect.Must(fmt.Fprintf(w, "%1023d\n", i))
	}
	expect.Equal(t, expect.Must(os.Stat(d.log()+olderLog)).Size(), maxLogSize)
	next := 2 * perFile
	expect.OK(t, m.Log(t.Context(), "a", false, func(line string) {
		expect.Equal(t, line, fmt.Sprintf("%1023d", next))
		next++
	}))
	expect.Equal(t, next, lines)
	expect.Is(t, m.Log(t.Context(), "b", false, nil), ErrNotFound)
}

func TestFollowingALogLastsUntilTheSandboxStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Manager{Home: t.TempDir()}
		d := plant(t, m, "a", "")
		running := expect.Must(flock.Try(d.runLock(), flock.Exclusive))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect.Is(t, m.Log(ctx, "a", true, nil), context.DeadlineExceeded)

		go func() {
			defer running.Close()
			w := &logWriter{path: d.log()}
			for _, size := range []int{1, maxLogSize, 2, maxLogSize, 3} {
				time.Sleep(time.Second)
				_, _ = w.Write(append(make([]byte, size), '\n'))
			}
		}()
		var sizes []int
		expect.OK(t, m.Log(t.Context(), "a", true, func(line string) { sizes = append(sizes, len(line)) }))
		expect.Equal(t, sizes, []int{1, maxLogSize, 2, maxLogSize, 3})
	})
}
