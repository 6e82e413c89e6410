package e2b

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

const formatVersion = 1

// Endpoint is how clients reach the server of a home. The key lasts from one start to the next.
type Endpoint struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
	Address string `json:"address"`
	// Authority is the domain with its port, as E2B_DOMAIN takes it.
	Authority string `json:"domain"`

	isPlain   bool
	authority *gateway.Authority
}

func randomHex(size int) string {
	raw := make([]byte, size)
	_, _ = rand.Read(raw)
	return fmt.Sprintf("%x", raw)
}

// publish stores the endpoint, and the certificates that its clients are to trust.
func publish(m *sandbox.Manager, address, domain string) (Endpoint, error) {
	dir := m.Home.Serve()
	e, err := durable.ReadJSON[Endpoint](dir.Endpoint(), formatVersion)
	if errors.Is(err, fs.ErrNotExist) {
		e, err = Endpoint{Version: formatVersion, Key: "e2b_" + randomHex(20)}, nil
	}
	if err != nil {
		return e, err
	}
	host, port, _ := net.SplitHostPort(address)
	e.Address, e.Authority, e.isPlain = address, strings.TrimSuffix(domain+":"+port, ":443"), isLoopback(host)
	if e.authority, err = gateway.LoadAuthority(dir.Authority(), domain); err != nil {
		return e, err
	}
	bundle := gateway.HostCertificates(m.Env) + e.authority.PEM()
	return e, errors.Join(durable.WriteFile(dir.Bundle(), []byte(bundle), 0o644), durable.WriteJSON(dir.Endpoint(), e))
}

// AwaitServer gives a server that has just been started a moment to listen, and reports whether one does.
func AwaitServer(ctx context.Context, m *sandbox.Manager) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if e, err := durable.ReadJSON[Endpoint](m.Home.Serve().Endpoint(), formatVersion); err == nil {
			if conn, err := new(net.Dialer).DialContext(ctx, "tcp", e.Address); err == nil {
				return conn.Close() == nil
			}
		}
	}
	return false
}

// Variables returns what points the SDKs at the server that has last run in m's home.
// On loopback that is over plain HTTP, unless onlyTLS is set.
func Variables(m *sandbox.Manager, onlyTLS bool) (map[string]string, error) {
	dir := m.Home.Serve()
	e, err := durable.ReadJSON[Endpoint](dir.Endpoint(), formatVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.With(errcode.NotFound.New("no server has run here yet"), "start one with `sandbox serve`")
	}
	env := map[string]string{"E2B_API_KEY": e.Key, "E2B_DOMAIN": e.Authority}
	if host, _, _ := net.SplitHostPort(e.Address); isLoopback(host) && !onlyTLS {
		env["E2B_API_URL"], env["E2B_SANDBOX_URL"] = "http://"+e.Address, "http://"+e.Address
	}
	for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"} {
		env[name] = dir.Bundle()
	}
	return env, err
}
