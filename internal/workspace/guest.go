package workspace

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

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
	return services
}

func (g guest) survey(s *wire.Stream, rules wire.SurveyRequest) (reply wire.Surveyed, err error) {
	l := newLine(s)
	bases, err := readList(l.in, mostListed)
	if err != nil {
		return reply, err
	}
	w := walker{dir: g.dir, bounds: bounds{hide: patterns(rules.Hide), include: patterns(rules.Include)}, isGuest: true, known: make([]string, len(bases))}
	for i, f := range bases {
		w.known[i] = f.path
	}
	found, err := w.walk(context.Background(), topPlace(rules))
	if err != nil {
		return reply, err
	}
	files, err := g.identify(found.files)
	if err != nil {
		return reply, err
	}
	var changed []file
	for len(files)+len(bases) > 0 {
		switch {
		case len(files) == 0 || len(bases) > 0 && bases[0].path < files[0].path:
			// What could not be seen is not to be taken for deleted.
			if !slices.ContainsFunc(found.hidden, func(h Hidden) bool { _, ok := within(h.Path, bases[0].path); return ok }) {
				changed = append(changed, file{path: bases[0].path})
			}
			bases = bases[1:]
		case len(bases) == 0 || files[0].path < bases[0].path:
			changed, files = append(changed, files[0]), files[1:]
		default:
			if files[0].Entry != bases[0].Entry {
				changed = append(changed, files[0])
			}
			files, bases = files[1:], bases[1:]
		}
	}
	for _, r := range found.repos {
		tips, err := newTips(r)
		if err != nil {
			return reply, err
		}
		reply.Tips, reply.Stashed = append(reply.Tips, tips...), reply.Stashed || hasStash(r)
	}
	if rules.Flush && len(changed) > 0 {
		if err := g.flush(); err != nil {
			return reply, err
		}
	}
	return reply, l.sendList(changed)
}

// identify reads only the files that have changed since they were last read or written.
func (g guest) identify(found []listed) ([]file, error) {
	t, err := openTree(g.dir)
	if err != nil {
		return nil, err
	}
	defer t.close()
	cached, stale := g.recall(), false
	files := make([]file, len(found))
	for i, f := range found {
		if known, ok := cached[f.stamp]; ok && known.path == f.path {
			f.ID = known.ID
		} else if err := t.identify(&f.stat); isFleeting(err) {
			f.stamp = 0
		} else if err != nil {
			return nil, err
		} else {
			stale = stale || f.stamp != 0
		}
		files[i] = f.file
	}
	if stale {
		g.remember(files, os.O_TRUNC)
	}
	return files, nil
}

// recall returns the cache by stamp. A crash can only have cut it short.
func (g guest) recall() map[uint64]file {
	cached := map[uint64]file{}
	in, err := os.Open(g.cache)
	if err != nil {
		return cached
	}
	defer in.Close()
	for r := bufio.NewReaderSize(in, 64<<10); ; {
		f, err := readRecord(r)
		if err != nil || f.stamp == 0 {
			return cached
		}
		cached[f.stamp] = f
	}
}

// remember may fail, as on a full disk, at the cost of some reading.
func (g guest) remember(files []file, how int) {
	_ = os.MkdirAll(filepath.Dir(g.cache), 0o755)
	f, err := os.OpenFile(g.cache, os.O_WRONLY|os.O_CREATE|how, 0o644)
	if err != nil {
		return
	}
	defer f.Close()
	out := bufio.NewWriterSize(f, 64<<10)
	for _, f := range files {
		if f.stamp != 0 {
			_, _ = out.Write(appendRecord(out.AvailableBuffer(), f))
		}
	}
	_ = out.Flush()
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
		_, err = l.out.Write(appendRecord(nil, f.file))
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
