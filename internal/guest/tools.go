package guest

import (
	"errors"
	"net"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

const toolsPath = "/usr/local/bin/tools"

// offerTools adds the services that connect the `tools` command to the host.
func offerTools(services wire.Mux, self func() ([]string, error)) {
	callers := make(chan *net.UnixConn)
	listen := sync.OnceValue(func() error { return listenForTools(callers) })
	wire.AttachTools.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) {
		command, err := self()
		if err != nil {
			return wire.None{}, err
		}
		return wire.None{}, errors.Join(listen(), installTools(command))
	})
	wire.AcceptTool.Handle(services, func(s *wire.Stream, _ wire.None) (wire.None, error) {
		caller := <-callers
		if err := s.Send(wire.Data, nil); err != nil {
			callers <- caller // this call is from before a suspend, and the next host's will come
			return wire.None{}, err
		}
		return wire.None{}, s.Splice(caller)
	})
}

func listenForTools(callers chan<- *net.UnixConn) error {
	listener, err := unixsock.Listen(toolcall.Socket)
	if err != nil {
		return err
	}
	go acceptForever(listener, func(caller *net.UnixConn) { callers <- caller })
	return os.Chmod(toolcall.Socket, 0o666)
}

func installTools(command []string) error {
	script := roleScript(command, toolcall.Role)
	if old, err := os.ReadFile(toolsPath); err == nil && len(old) > 0 && !strings.Contains(string(old), toolcall.Role) {
		return errors.New(toolsPath + " is another program")
	}
	return errors.Join(os.MkdirAll(path.Dir(toolsPath), 0o755), rewrite(toolsPath, func(string) string { return script }), os.Chmod(toolsPath, 0o755))
}
