// Package workcopy is the guest's side of package workspace. It reports the files of
// /workspace, writes what the host sends, and runs git there. The host makes every
// decision.
package workcopy

import (
	"bufio"
	"io"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// hashCache is the file in which a guest caches the blob IDs of its files.
const hashCache = "/var/cache/sandbox/workspace"

// Answer is the main function of the process in a guest that answers one call.
func Answer() int {
	// The process is short-lived, and garbage collection is slow under emulation.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(96 << 20)
	return Services(wire.Workspace, hashCache, unix.Syncfs).AnswerStdin()
}

// server answers the host's calls about the copy in dir.
type server struct {
	dir, cache string
	syncfs     func(fd int) error
}

// flush must precede any reply that the host records in its baseline. Otherwise a crash could
// restore an older file, which would look like the guest's own change.
func (g server) flush() error {
	dir, err := os.Open(g.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", g.syncfs(int(dir.Fd())))
}

// Services answers the workspace calls for the copy in dir. cache is the file that
// remembers blob IDs, and syncfs flushes the filesystem.
func Services(dir, cache string, syncfs func(fd int) error) wire.Mux {
	g, services := server{dir, cache, syncfs}, wire.Mux{}
	wire.Push.Handle(services, g.receive)
	wire.Survey.Handle(services, g.survey)
	wire.Fetch.Handle(services, g.fetch)
	wire.FetchCommits.Handle(services, g.fetchCommits)
	wire.Integrate.Handle(services, g.integrate)
	OfferHashFiles(services, g.dir)
	wire.OfferReady(services)
	return services
}

// OfferHashFiles answers wire.HashFiles for the workspace in dir.
func OfferHashFiles(services wire.Mux, dir string) {
	wire.HashFiles.Handle(services, func(s *wire.Stream, none wire.None) (wire.None, error) {
		l := &protocol.Conn{In: bufio.NewReaderSize(s.Reader(), 2*filetree.MaxPath), Out: bufio.NewWriter(s.Writer())}
		files, err := filetree.ReadList(l.In, protocol.MaxWatched)
		if err != nil {
			return none, err
		}
		t, err := filetree.Open(dir)
		if err != nil {
			return none, err
		}
		defer t.Close()
		for i, f := range files {
			// A survey reports any file that cannot be read here.
			seen, _ := t.Stat(f.Path)
			if seen.Path = f.Path; !seen.IsZero() && seen.Size <= wire.MaxHashedSize {
				_ = t.Hash(&seen)
			}
			files[i] = seen.File
		}
		return none, l.SendList(files)
	})
}

func (g server) fetch(s *wire.Stream, req wire.FetchRequest) (wire.None, error) {
	l := protocol.NewConn(s)
	files, err := filetree.ReadList(l.In, filetree.MaxListed)
	if err != nil {
		return wire.None{}, err
	}
	t, err := filetree.Open(g.dir)
	if err != nil {
		return wire.None{}, err
	}
	defer t.Close()
	t.FollowLinksTo = filetree.Scope(req.Output)
	for _, f := range files {
		if err := sendFile(l, t, f.Path); err != nil {
			return wire.None{}, err
		}
	}
	if err := l.Out.Flush(); err != nil || !req.Flush {
		return wire.None{}, err
	}
	return wire.None{}, g.flush()
}

func sendFile(l *protocol.Conn, t *filetree.Tree, path string) error {
	f, err := t.Stat(path)
	var r io.ReadCloser
	if err == nil && !f.IsZero() {
		if r, err = t.Open(f.File); err == nil {
			defer r.Close()
		} else if filetree.IsRace(err) {
			f.File, err = filetree.File{Path: path}, nil
		}
	}
	if err == nil {
		err = l.SendHeader(f)
	}
	if err != nil || f.IsZero() {
		return err
	}
	// A file that has only grown, such as a log, is valid up to the size that was announced.
	return l.SendContent(r, f.Size, func() bool {
		now, err := t.Stat(path)
		return err == nil && (now.Signature == f.Signature || now.Size > f.Size)
	})
}
