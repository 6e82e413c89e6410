package workspace

import (
	"bufio"
	"io"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// guestCache is where a guest remembers the IDs of its files.
const guestCache = "/var/cache/sandbox/workspace"

// Answer is the main function of the process in a guest that answers one call.
func Answer() int {
	// It is soon gone, and collecting is slow under emulation.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(96 << 20)
	return guest{wire.Workspace, guestCache, unix.Syncfs}.services().AnswerStdin()
}

// guest is the guest's half.
type guest struct {
	dir, cache string
	syncfs     func(fd int) error
}

// flush comes before an answer that the host will record. If a crash took back
// what the baseline has, the older file would pass for the guest's own change.
func (g guest) flush() error {
	dir, err := os.Open(g.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", g.syncfs(int(dir.Fd())))
}

func (g guest) services() wire.Mux {
	services := wire.Mux{}
	wire.Push.Handle(services, g.receive)
	wire.Survey.Handle(services, g.survey)
	wire.Fetch.Handle(services, g.fetch)
	wire.FetchCommits.Handle(services, g.fetchCommits)
	wire.Integrate.Handle(services, g.integrate)
	OfferGlance(services, g.dir)
	return services
}

// OfferGlance answers wire.Glance for the workspace in dir.
func OfferGlance(services wire.Mux, dir string) {
	wire.Glance.Handle(services, func(s *wire.Stream, none wire.None) (wire.None, error) {
		l := &line{stream: s, in: bufio.NewReaderSize(s.Reader(), 2*maxPath), out: bufio.NewWriter(s.Writer())}
		files, err := readList(l.in, mostWatched)
		if err != nil {
			return none, err
		}
		t, err := openTree(dir)
		if err != nil {
			return none, err
		}
		defer t.close()
		for i, f := range files {
			// What cannot be read is left to a survey.
			seen, _ := t.stat(f.path)
			if seen.path = f.path; !seen.IsZero() && seen.size <= wire.GlanceSize {
				_ = t.identify(&seen)
			}
			files[i] = seen.file
		}
		return none, l.sendList(files)
	})
}

func (g guest) fetch(s *wire.Stream, req wire.FetchRequest) (wire.None, error) {
	l := newLine(s)
	files, err := readList(l.in, mostListed)
	if err != nil {
		return wire.None{}, err
	}
	t, err := openTree(g.dir)
	if err != nil {
		return wire.None{}, err
	}
	defer t.close()
	t.through = scope(req.Output)
	for _, f := range files {
		if err := sendAsItIs(l, t, f.path); err != nil {
			return wire.None{}, err
		}
	}
	if err := l.out.Flush(); err != nil || !req.Flush {
		return wire.None{}, err
	}
	return wire.None{}, g.flush()
}

func sendAsItIs(l *line, t *tree, path string) error {
	f, err := t.stat(path)
	var r io.ReadCloser
	if err == nil && !f.IsZero() {
		if r, err = t.content(f.file); err == nil {
			defer r.Close()
		} else if isFleeting(err) {
			f.file, err = file{path: path}, nil
		}
	}
	if err == nil {
		err = l.sendHeader(f)
	}
	if err != nil || f.IsZero() {
		return err
	}
	// A log that only grows is good as far as it went.
	return l.sendContent(r, f.size, func() bool {
		now, err := t.stat(path)
		return err == nil && (now.version == f.version || now.size > f.size)
	})
}
