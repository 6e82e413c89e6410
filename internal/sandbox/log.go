package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// A sandbox keeps at most two files of about this size, however much its guest prints.
const (
	maxLogSize = 1 << 20
	olderLog   = ".1"
)

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// logWriter appends to a file, and moves it aside when it is full.
type logWriter struct {
	path  string
	limit int64 // if not maxLogSize

	mu   sync.Mutex
	file *os.File
	size int64
}

func (w *logWriter) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil && w.size >= cmp.Or(w.limit, maxLogSize) {
		_ = w.file.Close()
		w.file = nil
		if err := os.Rename(w.path, w.path+olderLog); err != nil {
			return 0, err
		}
	}
	if w.file == nil {
		if w.file, err = openLog(w.path); err != nil {
			return 0, err
		}
		w.size, _ = w.file.Seek(0, io.SeekEnd)
	}
	w.size += int64(len(p))
	return w.file.Write(p)
}

// Log hands each line of a sandbox's log to line, as the guest wrote it. With
// follow it goes on until the sandbox stops.
func (m *Manager) Log(ctx context.Context, name string, follow bool, line func(string)) error {
	return m.readLog(ctx, name, m.dir(name).log(), follow, line)
}

func (m *Manager) readLog(ctx context.Context, name, path string, follow bool, line func(string)) error {
	if !m.exists(name) {
		return m.notFound(name)
	}
	d := m.dir(name)
	r := &logReader{path: path}
	r.file, _ = os.Open(path + olderLog)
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
		// Once it has stopped, one more read gets its last words.
		follow = d.isRunning()
		return true
	}
	// A line that never ends comes in pieces.
	for lines := bufio.NewReaderSize(r, 2*maxLogSize); ; {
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
