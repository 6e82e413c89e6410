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
			return watchedConn{conn}, nil
		}
	})
}

// watchedConn fails once nothing has moved, either way, for a while.
type watchedConn struct{ net.Conn }

const silence = 30 * time.Second

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}

// waryClient reuses no connection on which a condition has failed. MinIO closes
// those without saying so, and the next request would fail and be sent again.
type waryClient struct{ s3.HTTPClient }

func (c waryClient) Do(req *http.Request) (*http.Response, error) {
	var conn net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }}
	resp, err := c.HTTPClient.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	// Only until its body is read is the connection ours alone. The status says all.
	if err == nil && resp.StatusCode == http.StatusPreconditionFailed && resp.ProtoMajor == 1 && resp.ContentLength != 0 {
		_, _ = conn.Close(), resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}
