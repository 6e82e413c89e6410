// Package stopwatch times the steps of starting a sandbox.
package stopwatch

import "time"

// Lap is one step.
type Lap struct {
	Name string        `json:"name"`
	Took time.Duration `json:"took"`
}

// Watch times steps that follow one another. A nil Watch does nothing.
type Watch struct {
	Laps []Lap
	last time.Time
}

// Start returns a running Watch.
func Start() *Watch { return &Watch{last: time.Now()} }

// Lap ends a step. The parts, which another Watch timed, are listed after it
// and do not count towards it.
func (w *Watch) Lap(name string, parts ...Lap) {
	if w == nil {
		return
	}
	now := time.Now()
	lap := Lap{name, now.Sub(w.last)}
	for _, part := range parts {
		lap.Took -= part.Took
	}
	w.Laps, w.last = append(append(w.Laps, lap), parts...), now
}
