package boot

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/sandbox/sandbox/internal/wire"
)

// WarmUpE2B has a guest do all that the first command of E2B's SDKs would wait for. An image need not be able to run that.
func WarmUpE2B(ctx context.Context, guest wire.Opener) error {
	const start = `{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}, "stdin": false}`
	message := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))), start...)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://guest/process.Process/Start", bytes.NewReader(message))
	request.Header.Set("Content-Type", "application/connect+json")
	return askE2B(guest, wire.EnvdPort, request)
}

// startInterpreter returns once the guest's Jupyter kernel takes code.
func startInterpreter(ctx context.Context, guest wire.Opener) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://guest/health", nil)
	if err := askE2B(guest, wire.InterpreterPort, request); err != nil {
		return fmt.Errorf("start the code interpreter: %w", err)
	}
	return nil
}

func askE2B(guest wire.Opener, port uint16, request *http.Request) error {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return wire.E2B.Dial(request.Context(), guest, port)
	}}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(reply.Body, 2000))
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%q", answer)
	}
	return err
}
