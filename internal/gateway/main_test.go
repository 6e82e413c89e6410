package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/gatewaytest"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// public stands for the internet. It is an address for documentation, and is only ever recorded.
const public = "203.0.113.1"

// lab is a guest, a gateway and a world in which every name is at public.
type lab struct {
	*testing.T
	*gatewaytest.Guest
	world *gatewaytest.World
	ca    *gateway.Authority // of the world's servers
	log   entries
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t, ca: expect.Must(gateway.LoadAuthority(filepath.Join(t.TempDir(), "world"))), log: make(entries, 4096)}
	l.world = &gatewaytest.World{Names: map[string][]netip.Addr{}, Servers: map[string]string{}, Roots: x509.NewCertPool()}
	l.world.Roots.AddCert(l.ca.Leaf)
	for _, name := range []string{"a.test", "b.test", "api.test"} {
		l.world.Names[name] = []netip.Addr{netip.MustParseAddr(public)}
	}
	return l
}

// access reads a mode and rules, with "!" before those that deny.
func access(text string, secrets ...spec.Secret) gateway.Access {
	fields := strings.Fields(text)
	a := gateway.Access{Policy: policy.Policy{Mode: policy.Mode(fields[0])}, Secrets: secrets}
	for _, field := range fields[1:] {
		host, deny := strings.CutPrefix(field, "!")
		a.Policy.Rules = append(a.Policy.Rules, policy.Rule{Host: expect.Must(policy.ParsePattern(host)), Deny: deny})
	}
	return a
}

func (l *lab) start(rules string, secrets ...spec.Secret) {
	l.Guest = expect.Must(gatewaytest.New(l.Context(), l.world, access(rules, secrets...), filepath.Join(l.TempDir(), "ca"), l.log))
}

// web serves handler at public, on port 80, and on 443 as name.
func (l *lab) web(name string, handler http.HandlerFunc) {
	plain, secure := httptest.NewUnstartedServer(handler), httptest.NewUnstartedServer(handler)
	plain.Config.Protocols = new(http.Protocols)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	secure.EnableHTTP2, secure.TLS, secure.Config.ErrorLog = true, l.ca.ServerConfig(name), log.New(io.Discard, "", 0)
	if name == anyName {
		secure.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return l.ca.ServerConfig(hello.ServerName), nil }
	}
	secure.StartTLS()
	for port, server := range map[string]*httptest.Server{":80": plain, ":443": secure} {
		l.world.Servers[public+port] = server.Listener.Addr().String()
		l.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
	}
}

// tcp has serve take each connection to an address.
func (l *lab) tcp(address string, serve func(*net.TCPConn)) {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	l.Cleanup(func() { _ = listener.Close() })
	l.world.Servers[address] = listener.Addr().String()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func (l *lab) dial(address string) net.Conn {
	l.Helper()
	conn, err := l.Dial(l.Context(), "tcp", address)
	expect.OK(l, err)
	l.Cleanup(func() { _ = conn.Close() })
	return conn
}

// request takes headers as "Name: value".
func (l *lab) request(method, url, body string, headers ...string) *http.Request {
	request := expect.Must(http.NewRequestWithContext(l.Context(), method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	return request
}

// reply is closed when the test ends.
type reply struct{ *http.Response }

func (l *lab) do(request *http.Request) reply {
	l.Helper()
	r, err := l.Client.Do(request)
	expect.OK(l, err)
	l.Cleanup(func() { _ = r.Body.Close() })
	return reply{r}
}

// get returns the status and the body.
func (l *lab) get(url string, headers ...string) string {
	l.Helper()
	return l.send(http.MethodGet, url, "", headers...)
}

type entries chan gateway.Entry

func (c entries) Write(line []byte) (int, error) {
	var e gateway.Entry
	err := json.Unmarshal(line, &e)
	c <- e
	return len(line), err
}

// logged waits for the next entry with a verdict.
func (l *lab) logged(verdict gateway.Verdict) gateway.Entry {
	l.Helper()
	for patience := time.After(time.Minute); ; {
		select {
		case e := <-l.log:
			if e.Verdict == verdict {
				return e
			}
		case <-patience:
			l.Fatalf("nothing was logged as %s", verdict)
		}
	}
}

func hello(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "hello ", r.Host) }
