package scenarios

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/splice"
)

// site is what the scripts' servers serve. It takes $KEY as an API key, a bearer token or a password.
func site(ts *testscript.TestScript) http.Handler {
	key, mux := ts.Getenv("KEY"), http.NewServeMux()
	authorized := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password == key || r.URL.Query().Get("key") == key || r.Header.Get("X-Api-Key") == key || r.Header.Get("X-Goog-Api-Key") == key || r.Header.Get("Authorization") == "Bearer "+key {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "wrong key", http.StatusUnauthorized)
		}
	}
	mux.Handle("/files/", http.FileServer(http.Dir(ts.Getenv("WORK"))))
	mux.Handle("/private", authorized(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "welcome over %s, %s\n", r.Proto, r.Header.Get("Authorization"))
	})))
	mux.Handle("/git/", authorized(&cgi.Handler{
		Path: expect.Must(exec.LookPath("git")), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + ts.Getenv("WORK"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}))
	// The second event is held back until /release is asked for.
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	mux.HandleFunc("/release", func(http.ResponseWriter, *http.Request) { release() })
	mux.Handle("POST /v1/messages", authorized(&messagesAPI{log: ts.MkAbs("requests")}))
	mux.Handle("POST /v1/responses", authorized(&responsesAPI{log: ts.MkAbs("requests")}))
	mux.Handle("POST /v1beta/models/", authorized(&geminiAPI{log: ts.MkAbs("requests")}))
	mux.Handle("POST /chat/completions", authorized(&chatAPI{log: ts.MkAbs("requests")}))
	mux.Handle("GET api.github.com/copilot_internal/user", authorized(fixedJSON(copilotUser)))
	mux.Handle("GET api.individual.githubcopilot.com/models", authorized(fixedJSON(copilotModels)))
	mux.HandleFunc("GET /v1/responses", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUpgradeRequired) }) // no WebSocket
	mux.HandleFunc("GET /v1/messages", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-released:
			_, _ = io.WriteString(w, "data: second\n\n")
		case <-r.Context().Done():
		}
	})
	return mux
}

// site VARIABLE serves the site over plain HTTP, at the port in VARIABLE.
func siteCmd(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(site(ts))
	ts.Defer(server.Close)
	ts.Defer(server.CloseClientConnections)
	ts.Setenv(args[0], expect.Must(url.Parse(server.URL)).Port())
}

// internet is a company's network: a proxy behind which every name is the site,
// and a CA that the host trusts, for every name but those that begin with "forged".
func internetCmd(ts *testscript.TestScript, _ bool, _ []string) { serveInternet(ts, site(ts)) }

func serveInternet(ts *testscript.TestScript, handler http.Handler) {
	company, forger := expect.Must(gateway.LoadAuthority(ts.MkAbs("company.key"))), expect.Must(gateway.LoadAuthority(ts.MkAbs("forger.key")))
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if strings.HasPrefix(hello.ServerName, "forged") {
			return forger.ServerConfig(hello.ServerName), nil
		}
		return company.ServerConfig(hello.ServerName), nil
	}}
	server.StartTLS()
	proxy := proxyTo(server.Listener.Addr().String())
	ts.Defer(func() {
		server.CloseClientConnections()
		server.Close()
		proxy.Close()
	})
	ts.Check(os.WriteFile(ts.MkAbs("company.pem"), []byte(company.PEM()), 0o600))
	ts.Setenv("SSL_CERT_FILE", ts.MkAbs("company.pem"))
	ts.Setenv("HTTPS_PROXY", proxy.URL)
}

// proxyTo returns a proxy behind which every name is at one address.
func proxyTo(address string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		if conn, err := net.Dial("tcp", address); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			_ = splice.Join(client.(*net.TCPConn), conn.(*net.TCPConn))
		}
	}))
}

// tunnel VARIABLE PORT gives the URL of such a proxy for a port on loopback. It stands in for DNS.
func tunnelCmd(ts *testscript.TestScript, _ bool, args []string) {
	proxy := proxyTo("127.0.0.1:" + args[1])
	ts.Defer(proxy.Close)
	ts.Setenv(args[0], proxy.URL)
}

// free-port VARIABLE finds a port on which nothing listens.
func freePortCmd(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Setenv(args[0], fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	ts.Check(listener.Close())
}

// hold-open VARIABLE listens at the port in VARIABLE, and neither reads nor closes a connection.
func holdOpenCmd(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv(args[0], fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
}

// s3 [-minio] serves an empty bucket on loopback, with $REMOTE a prefix in it.
func s3Cmd(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		var remote memorytest.Remote
		if len(args) > 0 {
			remote = memorytest.OwnMinIO(t)
		} else {
			remote = memorytest.FakeS3(t, nil)
		}
		for name, value := range memorytest.Keys() {
			ts.Setenv(name, value)
		}
		ts.Setenv("REMOTE", remote.URL)
		ts.Setenv("AWS_ENDPOINT_URL", remote.Endpoint)
		ts.Setenv("S3_PORT", expect.Must(url.Parse(remote.Endpoint)).Port())
	}
}
