package download

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

const stallTimeout = 30 * time.Second

// StallGuard is a transport that fails a request once the server has sent nothing for stallTimeout.
type StallGuard struct{ Next http.RoundTripper }

// RoundTrip implements http.RoundTripper. Uploads have no timeout, since nothing arrives while they last.
func (i StallGuard) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return i.Next.RoundTrip(r)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing arrived for %v", stallTimeout)) })
	response, err := i.Next.RoundTrip(r.WithContext(ctx))
	if stall.Stop(); err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = stallReader{response.Body, stall, cancel}
	return response, nil
}

// stallReader runs a timer for as long as a read waits.
type stallReader struct {
	body   io.ReadCloser
	stall  *time.Timer
	cancel context.CancelCauseFunc
}

func (w stallReader) Read(p []byte) (int, error) {
	w.stall.Reset(stallTimeout)
	defer w.stall.Stop()
	return w.body.Read(p)
}

func (w stallReader) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}
