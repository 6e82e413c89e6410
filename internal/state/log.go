package state

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// Log is a file of lines. When it passes its limit it is moved aside, so it takes
// at most about twice that, however much a guest prints.
type Log struct {
	Path  string
	limit int64
}

// Open opens the log to append to it.
func (l Log) Open() (*os.File, error) {
	return os.OpenFile(l.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// LogWriter appends to a Log, and rotates it. It is safe for concurrent use.
type LogWriter struct {
	Log Log
	// Opened, if set, is called with each file that the writer opens.
	Opened func(*os.File)

	mu   sync.Mutex
	file *os.File
	size int64
}

func (w *LogWriter) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil && w.size >= w.Log.limit {
		_ = w.file.Close()
		w.file = nil
		if err := os.Rename(w.Log.Path, w.Log.Path+olderLogSuffix); err != nil {
			return 0, err
		}
	}
	if w.file == nil {
		if w.file, err = w.Log.Open(); err != nil {
			return 0, err
		}
		if w.size, _ = w.file.Seek(0, io.SeekEnd); w.Opened != nil {
			w.Opened(w.file)
		}
	}
	w.size += int64(len(p))
	return w.file.Write(p)
}

// Close closes the file that the writer has open, if any.
func (w *LogWriter) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.file.Close()
	w.file = nil
}

// ReadLog hands each line of one of the sandbox's logs to line. With follow it goes on until the sandbox stops.
func (d Dir) ReadLog(ctx context.Context, log Log, follow bool, line func(string)) error {
	if err := d.CheckExists(); err != nil {
		return err
	}
	r := &logReader{path: log.Path}
	r.file, _ = os.Open(log.Path + olderLogSuffix)
	defer func() { _ = r.file.Close() }()
	r.more = func() bool {
		if !follow {
			return false
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return false
		}
		// Once the sandbox has stopped, one more read gets its last lines.
		follow = d.HasSupervisor()
		return true
	}
	// A line that never ends comes in pieces.
	for lines := bufio.NewReaderSize(r, 2<<20); ; {
		text, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		line(string(text))
	}
}

// logReader reads on into the file that has replaced the one it has open.
type logReader struct {
	path string
	file *os.File    // may be nil
	more func() bool // waits for the log to grow, or reports that it will not
}

func (r *logReader) Read(p []byte) (int, error) {
	for {
		// Looking first makes sure that a replaced file has been read to its end.
		named, err := os.Stat(r.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		if n, _ := r.file.Read(p); n > 0 {
			return n, nil
		}
		if open, _ := r.file.Stat(); named != nil && !os.SameFile(open, named) {
			_ = r.file.Close()
			if r.file, err = os.Open(r.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
		} else if !r.more() {
			return 0, io.EOF
		}
	}
}
