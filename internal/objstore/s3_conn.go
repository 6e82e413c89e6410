package objstore

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// httpClient gives up on a server that has gone silent, so that an unattended
// push ends.
func httpClient() *awshttp.BuildableClient {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.WriteBufferSize, t.ReadBufferSize = 256<<10, 256<<10
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idleTimeoutConn{conn}, nil
		}
	})
}

// idleTimeoutConn fails after idleTimeout without traffic in either direction.
type idleTimeoutConn struct{ net.Conn }

const idleTimeout = 30 * time.Second

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Read(p)
}

func (c idleTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Write(p)
}

// closingClient closes a connection on which a conditional write has failed. MinIO closes
// such a connection without notice, so the next request would fail and be sent again.
type closingClient struct{ s3.HTTPClient }

func (c closingClient) Do(req *http.Request) (*http.Response, error) {
	var conn net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }}
	resp, err := c.HTTPClient.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	// Close before reading the body, which would return the connection to the pool. The
	// status code is all that the caller needs.
	if err == nil && resp.StatusCode == http.StatusPreconditionFailed && resp.ProtoMajor == 1 && resp.ContentLength != 0 {
		_, _ = conn.Close(), resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}
