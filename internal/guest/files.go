package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"

	"github.com/sandbox/sandbox/internal/archive"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

func (g *initState) put(s *wire.Stream, req wire.PutRequest) (wire.None, error) {
	defer func() { <-g.disk.flushNow() }()
	var opts archive.Options
	if who, err := lookUp(wire.User); err == nil {
		opts.Owner = &archive.Owner{UID: int(who.credential.Uid), GID: int(who.credential.Gid)}
	}
	r := s.Reader()
	if err := archive.Unpack(r, string(req.Name), absolute(string(req.Destination)), opts); err != nil {
		return wire.None{}, fmt.Errorf("in the sandbox: %w", err)
	}
	_, err := io.Copy(io.Discard, r)
	return wire.None{}, err
}

func get(s *wire.Stream, source wire.String) (wire.None, error) {
	err := archive.Pack(s.Writer(), absolute(string(source)))
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return wire.None{}, hint.With(errcode.NotFound.New("the sandbox has no "+missing.Path), "a relative path starts at %s", wire.Workspace)
	}
	if err != nil {
		return wire.None{}, fmt.Errorf("in the sandbox: %w", err)
	}
	return wire.None{}, s.Send(wire.End, nil)
}

// offerFiles has a process answer each call, with no rights but the user's.
func (g *initState) offerFiles(services wire.Mux, self func() ([]string, error)) {
	wire.RelayFiles(services, func(context.Context) (net.Conn, error) {
		g.folders.refresh()
		who, err := lookUp(wire.User)
		if err != nil {
			return nil, err
		}
		h, err := startHelper(g.children, self, wire.FilesRole, environment(who, wire.Command{}), &syscall.SysProcAttr{Credential: &who.credential})
		return h.conn, err
	})
}
