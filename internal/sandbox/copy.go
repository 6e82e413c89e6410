package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/archive"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/wire"
)

// hostPath makes a path of the caller's absolute. Unlike Env.Abs it keeps "..", and a final "/" or "/.", which mean something to cp.
func (c Caller) hostPath(path string) string {
	if path == "" || c.Env.WorkDir == "" || filepath.IsAbs(path) {
		return path
	}
	return c.Env.WorkDir + "/" + path
}

// CopyIn copies a file or tree of the host to the guest, as `cp -r` would.
func (s *Sandbox) CopyIn(ctx context.Context, source, destination string) error {
	if _, err := os.Stat(s.m.hostPath(source)); errors.Is(err, fs.ErrNotExist) {
		return errcode.NotFound.Wrap(fmt.Errorf("there is no %s to copy", source))
	}
	open, err := s.Connect(ctx)
	if err != nil {
		return err
	}
	request := wire.PutRequest{Name: wire.String(archive.Name(source)), Destination: wire.String(destination)}
	_, err = wire.Put.Converse(ctx, open, request, func(stream *wire.Stream) (wire.None, error) {
		err := archive.Pack(stream.Writer(), s.m.hostPath(source))
		if err == nil {
			err = stream.Send(wire.End, nil)
		}
		// A guest that hangs up early has said why.
		if err != nil && !errors.Is(err, wire.ErrLost) {
			return wire.None{}, err
		}
		return wire.Put.Reply(stream)
	})
	return err
}

// CopyOut is CopyIn the other way. It takes no more than the guest's disk can
// hold, and nothing that the guest sends can land outside destination.
func (s *Sandbox) CopyOut(ctx context.Context, source, destination string) error {
	open, err := s.Connect(ctx)
	if err != nil {
		return err
	}
	disk, err := os.Stat(s.dir.Live().Disk())
	if err != nil {
		return err
	}
	skipped := 0
	opts := archive.Options{Limit: disk.Size(), RefuseGit: true, Skipped: func(name, why string) {
		if skipped++; skipped <= 10 {
			s.warnf("left out %.200s: %s", name, why)
		}
	}}
	// Unpacking outlasts an interrupted call, to remove its unfinished file.
	r, w := io.Pipe()
	go func() {
		_, err := wire.Get.Converse(ctx, open, wire.String(source), func(stream *wire.Stream) (wire.None, error) {
			_, err := io.Copy(w, stream.Reader())
			return wire.None{}, err
		})
		_ = w.CloseWithError(err)
	}()
	defer r.Close()
	err = archive.Unpack(r, archive.Name(source), s.m.hostPath(destination), opts)
	if skipped > 10 {
		s.warnf("left out %d more", skipped-10)
	}
	return err
}
