package sandbox

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/sandbox/sandbox/internal/archive"
	"github.com/sandbox/sandbox/internal/wire"
)

// CopyIn copies a file or tree of the host to the guest, as `cp -r` would.
func CopyIn(ctx context.Context, open wire.Opener, source, destination string) error {
	request := wire.PutRequest{Name: wire.String(archive.Name(source)), Destination: wire.String(destination)}
	_, err := wire.Put.Converse(ctx, open, request, func(s *wire.Stream) (wire.None, error) {
		err := archive.Pack(s.Writer(), source)
		if err == nil {
			err = s.Send(wire.End, nil)
		}
		// A guest that hangs up early has said why.
		if err != nil && !errors.Is(err, wire.ErrLost) {
			return wire.None{}, err
		}
		return wire.Put.Reply(s)
	})
	return err
}

// CopyOut is CopyIn the other way. It takes no more than the guest's disk can
// hold, and nothing that the guest sends can land outside destination.
func (m *Manager) CopyOut(ctx context.Context, open wire.Opener, name, source, destination string) error {
	disk, err := os.Stat(m.dir(name).disk())
	if err != nil {
		return err
	}
	skipped := 0
	opts := archive.Options{Limit: disk.Size(), RefuseGit: true, Skipped: func(name, why string) {
		if skipped++; skipped <= 10 {
			m.Report.Warnf("left out %.200s: %s", name, why)
		}
	}}
	// Unpacking outlasts an interrupted call, to remove its unfinished file.
	r, w := io.Pipe()
	go func() {
		_, err := wire.Get.Converse(ctx, open, wire.String(source), func(s *wire.Stream) (wire.None, error) {
			_, err := io.Copy(w, s.Reader())
			return wire.None{}, err
		})
		_ = w.CloseWithError(err)
	}()
	defer r.Close()
	err = archive.Unpack(r, archive.Name(source), destination, opts)
	if skipped > 10 {
		m.Report.Warnf("left out %d more", skipped-10)
	}
	return err
}
