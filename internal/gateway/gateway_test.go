package gateway_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/splice"
)

func closeWrite(conn net.Conn) error { return conn.(interface{ CloseWrite() error }).CloseWrite() }

func TestAnyProtocolPassesWholeAndIsCounted(t *testing.T) {
	l := newLab(t)
	l.tcp(public+":7", echo)
	l.tcp(public+":22", func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "I speak first") })
	l.start("allowlist a.test")
	for _, data := range [][]byte{expect.Noise(1, 5<<20), []byte("no line ends"), []byte("get http://key\r\n"), []byte(`{"a": "b HTTP/1.1"}`), {22, 0}} {
		conn := l.dial("a.test:7")
		go func() { _, _ = conn.Write(data) }()
		back := make([]byte, len(data))
		expect.Must(io.ReadFull(conn, back))
		expect.Equal(t, bytes.Equal(back, data), true)
		expect.OK(t, closeWrite(conn))
		expect.Equal(t, len(expect.Must(io.ReadAll(conn))), 0)
		e := l.logged(gateway.Allowed)
		expect.Equal(t, fmt.Sprint(e.Target(), " ", e.Sent, e.Received), fmt.Sprint("a.test:7 ", len(data), len(data)))
	}
	expect.Equal(t, string(expect.Must(io.ReadAll(l.dial("a.test:22")))), "I speak first")
}

func TestAServersFailureReachesTheGuestAsOne(t *testing.T) {
	l := newLab(t)
	l.tcp(public+":7", func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = splice.Reset(conn)
	})
	l.start("allowlist *.test")
	_, err := l.Dial(t.Context(), "tcp", "a.test:443")
	expect.Error(t, err, "refused")
	expect.Contains(t, l.logged(gateway.Failed).Reason, "refused")
	_, err = l.Dial(t.Context(), "tcp", "missing.test:443")
	expect.Error(t, err, "no such host")
	conn := l.dial("a.test:7")
	expect.Must(conn.Write([]byte{0}))
	_, err = io.ReadAll(conn)
	expect.Error(t, err, "reset")
}

func TestTheNextAddressIsTried(t *testing.T) {
	l := newLab(t)
	l.world.Names["a.test"] = []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr(public)}
	l.web("a.test", hello)
	l.start("open")
	expect.Equal(t, l.get("https://a.test"), "200 hello a.test")
	expect.Equal(t, l.world.Asked(), []string{"lookup a.test", "tcp [2001:db8::1]:443", "tcp " + public + ":443"})
}

func TestADenialSaysWhatToTypeAndNothingLeaves(t *testing.T) {
	l := newLab(t)
	began := time.Now()
	l.start("allowlist a.test:1")
	for _, address := range []string{"http://b.test", "https://b.test", "https://" + public} {
		got := l.get(address)
		expect.Contains(t, got, "403 sandbox denied ")
		expect.Contains(t, got, "run on the host: allow "+expect.Must(url.Parse(address)).Host+"\n")
	}
	_, err := l.Dial(t.Context(), "tcp", "b.test:22")
	expect.Error(t, err, "refused")
	_, err = l.Resolver.LookupTXT(t.Context(), "data.b.test.")
	expect.Error(t, err, "no such host")
	expect.Equal(t, l.world.Asked(), nil)

	var cures []string
	for _, e := range l.Gateway.Denials(began) {
		cures = append(cures, e.Cure)
	}
	expect.Equal(t, cures, []string{"allow b.test", "allow b.test", "allow " + public, "allow b.test:22"})
	expect.Equal(t, l.Gateway.Denials(time.Now()), nil)
}

func TestOtherRecordsResolve(t *testing.T) {
	l := newLab(t)
	l.start("allowlist *.test")
	_, services, err := l.Resolver.LookupSRV(t.Context(), "", "", "a.test.")
	expect.OK(t, err)
	expect.Equal(t, services[0].Target, "server.a.test.")
	expect.Equal(t, expect.Must(l.Resolver.LookupMX(t.Context(), "a.test."))[0].Host, "mail.a.test.")
	expect.Equal(t, expect.Must(l.Resolver.LookupTXT(t.Context(), "a.test.")), []string{strings.Repeat("a.test", 100)})
}

func TestClosedAddressesAreNeverDialled(t *testing.T) {
	var always, private []netip.Addr
	spell := func(all *[]netip.Addr, texts string) {
		for text := range strings.FieldsSeq(texts) {
			addr := netip.MustParseAddr(text)
			if *all = append(*all, addr); addr.Is4() {
				b := addr.As4()
				for _, format := range []string{"::ffff:%x:%x", "::%x:%x", "::ffff:0:%x:%x", "64:ff9b::%x:%x", "64:ff9b:1::%x:%x", "2002:%x:%x::1", "2001::%x:%x"} {
					*all = append(*all, netip.MustParseAddr(fmt.Sprintf(format, b[:2], b[2:])))
				}
			}
		}
	}
	spell(&always, `127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255
		:: ::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 fd00:ec2::254 fd20:ce::254 198.51.100.7 2001:db8::7`)
	spell(&private, "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fc00::1 fd12::1")

	for rules, addrs := range map[string][]netip.Addr{"open": append(private, always...), "open *.test 0.0.0.0/0": private, "open a.test": always} {
		l := newLab(t)
		l.world.Names["a.test"] = addrs
		l.world.Own = []net.Addr{&net.IPNet{IP: net.ParseIP("198.51.100.7"), Mask: net.CIDRMask(24, 32)}, &net.IPNet{IP: net.ParseIP("2001:db8::7"), Mask: net.CIDRMask(64, 128)}}
		l.start(rules)
		expect.Contains(t, l.get("http://a.test"), "403 ")
		for _, addr := range addrs {
			// A stack sends nothing to the others.
			if addr.Is4() && (addr.IsGlobalUnicast() || addr.IsLinkLocalUnicast()) {
				expect.Contains(t, l.get("http://"+addr.String()), "403 ")
				expect.Equal(t, l.logged(gateway.Denied).Protocol, "tcp")
				expect.Must(expect.Must(l.Dial(t.Context(), "udp", addr.String()+":53")).Write([]byte("x")))
				for l.logged(gateway.Denied).Protocol != "udp" {
					continue
				}
			}
		}
		expect.Equal(t, l.world.Asked(), []string{"lookup a.test"})
	}
}

func TestWhatTheUserSpellsOutMayBePrivate(t *testing.T) {
	l := newLab(t)
	l.world.Names["a.test"] = []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	for _, address := range []string{"10.0.0.1:7", "192.168.0.1:7", "127.0.0.1:7"} {
		l.tcp(address, echo)
	}
	l.start("allowlist a.test 192.168.0.0/24 " + policy.HostName + ":7")
	for _, address := range []string{"a.test:7", "192.168.0.1:7", policy.HostName + ":7"} {
		l.dial(address)
	}
	for _, address := range []string{"10.0.0.1:7", policy.HostName + ":8"} {
		_, err := l.Dial(t.Context(), "tcp", address)
		expect.Error(t, err, "refused")
	}
	expect.Equal(t, l.world.Asked(), []string{"lookup a.test", "tcp 10.0.0.1:7", "tcp 192.168.0.1:7", "tcp 127.0.0.1:7"})
}

func TestAnAllowedAddressCarriesNoOtherName(t *testing.T) {
	l := newLab(t)
	l.web("a.test", func(w http.ResponseWriter, r *http.Request) {
		if hello(w, r); r.Host == "b.test" {
			t.Error("b.test was reached")
		}
	})
	l.start("allowlist a.test " + public)
	expect.Equal(t, l.get("http://a.test", "Host: A.Test.:80"), "200 hello A.Test.:80")
	expect.Contains(t, l.get("http://a.test", "Host: b.test"), "403 sandbox denied a.test:80: its Host names another host")
	expect.Contains(t, l.get("http://"+public, "Host: b.test"), "403 ")

	const rest = "TP/1.1\r\nHost: b.test\r\n\r\n"
	for _, parts := range [][]string{
		{"GET / HTTP/1.1\r\nHost: a.test\r\n\r\nGET / HT" + rest}, {"\r\nget / HT" + rest}, {"GET http://b.test/ HTTP/1.0\r\n\r\n"},
		{"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n"}, {"GET / HT", rest},
	} {
		conn := l.dial("a.test:80")
		for i, part := range parts {
			time.Sleep(time.Duration(i) * time.Second)
			expect.Must(io.WriteString(conn, part))
		}
		if reply, _ := io.ReadAll(conn); bytes.Contains(reply, []byte("hello b.test")) {
			t.Errorf("%q got %q", parts, reply)
		}
	}

	const warningAlert = "\x15\x03\x01\x00\x02\x01\x5a"
	for _, prefix := range []string{"", warningAlert} {
		raw := l.dial("a.test:443")
		expect.Must(io.WriteString(raw, prefix))
		conn := tls.Client(raw, &tls.Config{ServerName: "b.test", RootCAs: l.Client.Transport.(*http.Transport).TLSClientConfig.RootCAs})
		expect.Must(io.WriteString(conn, "GET / HT"+rest))
		expect.Contains(t, string(expect.Must(io.ReadAll(conn))), "its SNI names another host")
	}
}

func TestAPrivateAddressCarriesOnlyTheNameThatOpenedIt(t *testing.T) {
	l := newLab(t)
	l.web("a.test", hello)
	l.world.Names["a.test"], l.world.Servers["10.0.0.1:80"] = []netip.Addr{netip.MustParseAddr("10.0.0.1")}, l.world.Servers[public+":80"]
	l.start("open a.test")
	expect.Equal(t, l.get("http://a.test"), "200 hello a.test")
	expect.Contains(t, l.get("http://a.test", "Host: admin.test"), "403 ")
	expect.Equal(t, l.get("http://b.test", "Host: admin.test"), "200 hello admin.test")
}

func TestAClientThatHasFinishedSendingGetsItsReply(t *testing.T) {
	l := newLab(t)
	l.web("a.test", http.NotFound)
	l.start("open")
	conn := l.dial("a.test:80")
	expect.Must(io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"))
	expect.OK(t, closeWrite(conn))
	expect.Contains(t, string(expect.Must(io.ReadAll(conn))), "404 page not found")
}

func TestPlainHTTPArrivesAsItWasSent(t *testing.T) {
	l := newLab(t)
	l.web("a.test", func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		_, _ = fmt.Fprint(w, r.Proto, " ", r.RequestURI, " ", r.Header)
	})
	l.start("allowlist a.test")
	const path = "/a%2Fb//../c?z=1;y=%zz"
	headers := []string{"X-Forwarded-For: me", "User-Agent: "}
	expect.Equal(t, l.get("http://a.test"+path, headers...), "200 HTTP/1.1 "+path+" map[X-Forwarded-For:[me]]")

	h2c := &http.Transport{DialContext: l.Dial, DisableCompression: true, Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	l.Client.Transport = h2c
	expect.Equal(t, l.get("http://a.test"+path, headers...), "200 HTTP/2.0 "+path+" map[X-Forwarded-For:[me]]")
}

func TestANewRuleCutsConnections(t *testing.T) {
	for _, rules := range []string{"open !a.test", "open !" + public, "allowlist", "none a.test"} {
		l := newLab(t)
		l.tcp(public+":7", echo)
		l.start("open")
		conn := l.dial("a.test:7")
		l.Gateway.Grant(access(rules))
		_, err := io.ReadAll(conn)
		expect.Error(t, err, "reset")
		expect.Equal(t, l.logged(gateway.Denied).Target(), "a.test:7")
	}
}

func TestConnectionsAreCapped(t *testing.T) {
	l := newLab(t)
	l.tcp(public+":7", echo)
	l.start("open")
	conns := make([]net.Conn, gateway.MaxConnections)
	var all errgroup.Group
	for i := range conns {
		all.Go(func() (err error) {
			if conns[i], err = l.Dial(t.Context(), "tcp", public+":7"); err == nil {
				_, _ = conns[i].Write([]byte{0})
				_, err = conns[i].Read(make([]byte, 1))
			}
			return err
		})
	}
	expect.OK(t, all.Wait())
	_, err := l.Dial(t.Context(), "tcp", public+":7")
	expect.Error(t, err, "refused")
	expect.Contains(t, l.logged(gateway.Denied).Reason, "the limit")
	expect.OK(t, conns[0].Close())
	l.logged(gateway.Allowed)
	l.dial(public + ":7")
}

func TestUDPNeedsAnOpenNetwork(t *testing.T) {
	l := newLab(t)
	server := expect.Must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer server.Close()
	l.world.Servers[public+":7"] = server.LocalAddr().String()
	l.start("allowlist a.test")
	expect.Must(expect.Must(l.Dial(t.Context(), "udp", "a.test:7")).Write([]byte("lost")))
	expect.Equal(t, l.logged(gateway.Denied).Cure, "allow open")

	l.Gateway.Grant(access("open"))
	conn, datagram := expect.Must(l.Dial(t.Context(), "udp", "a.test:7")), make([]byte, 100)
	for _, text := range []string{"one", "two"} {
		expect.Must(io.WriteString(conn, text))
		n, from, err := server.ReadFrom(datagram)
		expect.OK(t, err)
		expect.Must(server.WriteTo(bytes.ToUpper(datagram[:n]), from))
		expect.Equal(t, string(datagram[:expect.Must(conn.Read(datagram))]), strings.ToUpper(text))
	}
}

func TestTheHostsProxyIsUsed(t *testing.T) {
	l := newLab(t)
	asked := make(chan string, 10)
	l.tcp("192.0.2.1:3128", func(conn *net.TCPConn) {
		r, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		asked <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization"))
		if strings.HasPrefix(r.Host, "refused.test") {
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Who are you\r\n\r\n"+r.Header.Get("Proxy-Authorization"))
		} else {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nthrough the proxy")
		}
	})
	l.world.Proxy = expect.Must(url.Parse("http://me:secret@192.0.2.1:3128"))
	l.world.Names["inside.test"] = []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	l.start("allowlist *.test")
	expect.Equal(t, string(expect.Must(io.ReadAll(l.dial("only-the-proxy-knows.test:22")))), "through the proxy")
	expect.Equal(t, <-asked, "CONNECT only-the-proxy-knows.test:22 Basic bWU6c2VjcmV0")
	expect.Equal(t, l.get("http://a.test/x", "Host: inside.test:22"), "200 through the proxy")
	expect.Equal(t, <-asked, "GET http://a.test/x Basic bWU6c2VjcmV0")
	expect.Contains(t, l.get("https://refused.test"), "502 sandbox could not reach refused.test:443: the host's proxy: 407 Who are you")
	expect.Equal(t, l.get("http://refused.test"), "407 Basic ************")
	_, _ = <-asked, <-asked
	expect.Contains(t, l.get("https://inside.test"), "10.0.0.1 is private")

	conn := l.dial("a.test:80")
	expect.Must(io.WriteString(conn, "GET http://b.other/\r\n\r\n"))
	_, _ = io.ReadAll(conn)
	expect.Equal(t, len(asked), 0)
}

func TestAnAuthorityWithADomainVouchesForNoOther(t *testing.T) {
	a := expect.Must(gateway.LoadAuthority(filepath.Join(t.TempDir(), "ca"), "own.test"))
	roots := x509.NewCertPool()
	roots.AddCert(a.Leaf)
	for host, isGood := range map[string]bool{"api.own.test": true, "other.test": false, "203.0.113.1": false} {
		pair := expect.Must(a.ServerConfig(host).GetCertificate(nil))
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != isGood {
			t.Errorf("%s: %v", host, err)
		}
	}
}
