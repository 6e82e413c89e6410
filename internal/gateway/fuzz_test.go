package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/wire"
)

// closedGateway allows nothing, and has no resolver or dialer: using either panics.
func closedGateway(t testing.TB) *Gateway {
	g := &Gateway{
		Host: Host{Proxy: http.ProxyURL(nil)}, Authority: expect.Must(LoadAuthority(filepath.Join(t.TempDir(), "ca"))),
		Log: io.Discard, Cure: func(policy.Denial) string { return "" }, Busy: func(int) {},
	}
	g.Grant(Access{Policy: policy.Policy{Mode: policy.Allowlist}})
	return g
}

func query(name string, kind dns.Type) []byte {
	return expect.Must((&dns.Message{Questions: []dns.Question{{Name: dns.MustNewName(name), Type: kind, Class: dns.ClassINET}}}).Pack())
}

func FuzzQueries(f *testing.F) {
	f.Add(query("a.test.", dns.TypeA))
	f.Add(query("A.test.", dns.TypeTXT))
	g := closedGateway(f)
	f.Fuzz(func(t *testing.T, query []byte) {
		if reply := g.answer(t.Context(), query, maxDatagram); reply != nil {
			expect.OK(t, new(dns.Message).Unpack(reply))
			expect.Equal(t, len(reply) <= maxDatagram, true)
		}
	})
}

// FuzzPackets repairs each header, or few inputs would get past its checksum.
func FuzzPackets(f *testing.F) {
	syn := []byte{1, 1, 0, 80, 0, 0, 0, 1, 0, 0, 0, 0, 6 << 4, 2, 255, 255, 0, 0, 0, 0, 2, 4, 5, 180}
	f.Add(byte(6), uint32(0xcb007101), syn)
	f.Add(byte(17), uint32(0xc6120001), append([]byte{1, 1, 0, 53, 0, 32, 0, 0}, query("a.test.", dns.TypeA)...))
	g := closedGateway(f)
	f.Fuzz(func(t *testing.T, protocol byte, to uint32, body []byte) {
		size := 20 + len(body)
		ip := slices.Concat([]byte{0x45, 0, byte(size >> 8), byte(size), 0, 0, 0, 0, 64, protocol, 0, 0}, wire.GuestAddr.AsSlice(),
			[]byte{byte(to >> 24), byte(to >> 16), byte(to >> 8), byte(to)})
		sum := 0
		for pair := range slices.Chunk(ip, 2) {
			sum += int(pair[0])<<8 | int(pair[1])
			sum = sum&0xffff + sum>>16
		}
		ip[10], ip[11] = ^byte(sum>>8), ^byte(sum)
		stack := expect.Must(g.listen(t.Context()))
		stack.Deliver(slices.Concat(ip, body, ip, body, body))
	})
}

// said is a connection whose other end has said something, and hung up.
type said struct {
	net.Conn
	from io.Reader
	to   io.Writer
}

func (s said) Read(p []byte) (int, error)    { return s.from.Read(p) }
func (s said) Write(p []byte) (int, error)   { return s.to.Write(p) }
func (said) SetReadDeadline(time.Time) error { return nil }

func FuzzOpenings(f *testing.F) {
	var hello bytes.Buffer
	_ = tls.Client(said{from: strings.NewReader(""), to: &hello}, &tls.Config{ServerName: "a.test"}).Handshake()
	for _, seed := range []string{hello.String(), "GET / HTTP/1.1\r\n", "\r\n\r\nx / http/1.0", "SSH-2.0-x\r\n", "\x16\x03"} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		whole, split := watch(said{from: bytes.NewReader(data)}), watch(said{from: inPieces(data, piece)})
		one, other := sniff(whole, true), sniff(split, true)
		expect.Equal(t, []bool{other.http, other.hello != nil}, []bool{one.http, one.hello != nil})
		expect.Equal(t, bytes.Equal(expect.Must(io.ReadAll(split)), data), true)
	})
}

func inPieces(data []byte, size uint8) io.Reader {
	var pieces []io.Reader
	for piece := range slices.Chunk(data, 1+int(size)) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	return io.MultiReader(pieces...)
}

func TestNamesKeepTheirAddresses(t *testing.T) {
	var before, after names
	addr := before.standIn("a.test")
	after.reserve([]policy.Rule{{Host: policy.Pattern{Name: "a.test"}}})
	expect.Equal(t, after.target(netip.AddrPortFrom(addr, 1)), policy.Target{Name: "a.test", Port: 1})
	for i := range 3 * maxNames {
		name := time.Duration(i).String()
		expect.Equal(t, before.target(netip.AddrPortFrom(before.standIn(name), 1)).Name, name)
	}
	expect.Equal(t, len(before.byAddr) <= maxNames, true)
}

func TestAGuestGetsTheHostsRootsButNoKey(t *testing.T) {
	file := filepath.Join(t.TempDir(), "company.pem")
	company := expect.Must(LoadAuthority(file))
	expect.Contains(t, string(expect.Must(os.ReadFile(file))), "PRIVATE KEY")
	expect.Equal(t, expect.Must(LoadAuthority(file)).PEM(), company.PEM())
	env := config.Env{Vars: []string{"SSL_CERT_FILE=" + file}}

	services := wire.Mux{}
	var roots string
	wire.Network.Handle(services, func(s *wire.Stream, req wire.NetworkRequest) (wire.NetworkReply, error) {
		if req.RootsFollow {
			roots = string(expect.Must(io.ReadAll(s.Reader())))
		}
		return wire.NetworkReply{NeedsRoots: true}, nil
	})
	expect.OK(t, Configure(t.Context(), env, func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go services.Answer(theirs)
		return ours, nil
	}, wire.NetworkRequest{}))
	expect.Contains(t, roots, company.PEM())
	for block, rest := pem.Decode([]byte(roots)); block != nil; block, rest = pem.Decode(rest) {
		expect.Equal(t, block.Type, "CERTIFICATE")
	}
}
