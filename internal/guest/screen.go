package guest

import (
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/termmodes"
	"github.com/sandbox/sandbox/internal/wire"
)

// redrawTimeout is how long a program gets to notice a change of size, before that is taken back.
const redrawTimeout = 500 * time.Millisecond

// echoTime is how long output counts as a reaction to a viewer, rather than as work.
const echoTime = time.Second

// screen is the terminal of a detached job. It stands in for a real one while nobody is attached.
type screen struct {
	process *process
	job     *job

	mu      sync.Mutex // is taken before that of the job's output
	modes   *termmodes.Tracker
	size    wire.WindowSize
	viewers map[*wire.Stream]bool
	// isStopped says that the job has stopped, and may not have been continued.
	isStopped bool
	// spoke is when the job last wrote by itself, and touched when a viewer last typed or resized.
	spoke, touched time.Time
}

func newScreen(p *process, j *job) *screen {
	s := &screen{process: p, job: j, spoke: time.Now(), modes: termmodes.New(), size: p.command.Terminal.Size, viewers: map[*wire.Stream]bool{}}
	s.modes.OnQuestion = func(answer string) {
		if len(s.viewers) == 0 {
			// A program that does not read must not hold up its own output.
			control(p.in, func(fd int) { _, _ = syscall.Write(fd, []byte(answer)) })
		}
	}
	return s
}

// Write takes the job's output.
func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modes.Observe(p)
	if now := time.Now(); now.Sub(s.touched) > echoTime {
		s.spoke = now
	}
	return s.job.output.Write(p)
}

// lastWords returns the window's title, and how long the job has written nothing by itself.
func (s *screen) lastWords() (title string, silence time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.modes.Title(), time.Since(s.spoke)
}

// show makes viewer one, and returns what draws the screen from the output between start and end.
// It also has the program draw it again, where that could give a better picture.
func (s *screen) show(viewer *wire.Stream, size wire.WindowSize) (picture []byte, start, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.viewers[viewer], s.touched = true, time.Now()
	s.resume()
	tail, end, grown := s.job.output.since(0)
	start = end - int64(len(tail))
	if size != (wire.WindowSize{}) && size != s.size {
		s.size = size
		s.process.resize(size)
	} else if start > 0 {
		go s.provokeRedraw(s.size, grown)
	}
	return s.modes.Replay(tail, start > 0), start, end
}

// provokeRedraw changes the size and changes it back, since most programs ignore a SIGWINCH without a change.
func (s *screen) provokeRedraw(size wire.WindowSize, drawn <-chan struct{}) {
	s.process.resize(wire.WindowSize{Rows: size.Rows, Columns: size.Columns - 1})
	select {
	case <-drawn:
	case <-time.After(redrawTimeout):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process.resize(s.size)
}

func (s *screen) leave(viewer *wire.Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.viewers, viewer)
	s.resume()
}

// resume continues a job that a Ctrl-Z has stopped. The caller holds s.mu.
func (s *screen) resume() {
	if s.isStopped {
		s.isStopped = false
		go s.job.signal(syscall.SIGCONT)
	}
}

// reportStop tells the viewers that the job has stopped. Each continues it in its own time.
func (s *screen) reportStop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isStopped = true
	for viewer := range s.viewers {
		go viewer.Send(wire.Stopped, nil) //nolint:errcheck // a viewer that has gone leaves
	}
}

// resize, typeIn and endInput make a screen a keyboard.
func (s *screen) resize(size wire.WindowSize) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size != s.size {
		s.size, s.touched = size, time.Now()
		s.process.resize(size)
	}
}

func (s *screen) typeIn(data []byte) error {
	s.mu.Lock()
	s.touched = time.Now()
	s.mu.Unlock()
	return s.process.typeIn(data)
}

// endInput does nothing: that a viewer's terminal has closed is no Ctrl-D.
func (s *screen) endInput(bool) {}
