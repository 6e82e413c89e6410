package oci

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestASilentRegistryIsGivenUp(t *testing.T) {
	defer func(was http.RoundTripper) { remote.DefaultTransport = was }(remote.DefaultTransport)
	for _, lastWords := range []string{"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"} {
		silent := &http.Transport{}
		silent.DialContext = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() {
				if _, err := http.ReadRequest(bufio.NewReader(theirs)); err == nil {
					_, _ = io.WriteString(theirs, lastWords)
					_, _ = io.Copy(io.Discard, theirs)
				}
			}()
			return ours, nil
		}
		silent.DialTLSContext, remote.DefaultTransport = silent.DialContext, silent
		synctest.Test(t, func(t *testing.T) {
			_, err := Ref("127.0.0.1:1/silent").Open(t.Context(), nil)
			expect.Error(t, err, "nothing arrived")
		})
	}
}
