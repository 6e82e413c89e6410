package gateway_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
)

// grantMirrors is the access of a guest with mirrors, in the form that mirrors.Parse reads.
func (l *lab) grantMirrors(settings, rules string) {
	if l.Guest == nil {
		l.start("none")
		l.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	a, set := access(rules), mirrors.Parse(settings)
	a.Policy.Rules, a.Mirrors = policy.Merge(set.Rules(), a.Policy.Rules), set.List()
	l.Gateway.Grant(a)
}

func (l *lab) send(method, url, body string, headers ...string) string {
	l.Helper()
	reply := l.do(l.request(method, url, body, headers...))
	return fmt.Sprintf("%d %s", reply.StatusCode, expect.Must(io.ReadAll(reply.Body)))
}

// anyName is the name of a server that has a certificate for whichever name it is asked for.
const anyName = ""

func TestAMirrorOnlyServesDownloads(t *testing.T) {
	const json, audit = "Content-Type: application/json", "/npm/-/npm/v1/security/advisories/bulk"
	for _, base := range []string{"https://a.test", "http://a.test"} {
		l := newLab(t)
		l.web("a.test", func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, r.Method, " ", r.Host, r.Header.Get("X-Http-Method-Override"), r.Header.Get("X-Forwarded-Host"))
		})
		registry := "npm_config_registry=" + base + "/npm/"
		l.grantMirrors(registry, "allowlist")
		expect.Equal(t, l.get(base+"/a", "X-HTTP-Method-Override: PUT", "X-Forwarded-Host: b.test", "Host: a.test:9"), "200 GET a.test")
		expect.Equal(t, l.send("POST", base+audit, "{}", json), "200 POST a.test")
		for _, request := range [][2]string{
			{"PUT", "/npm/a"}, {"DELETE", "/npm/a"}, {"POST", "/"}, {"GET", "/npm/a"}, {"PUT", audit},
			{"POST", "/upload" + audit}, {"POST", audit + "/../../a"}, {"POST", audit + "?:action=upload"},
		} {
			got := l.send(request[0], base+request[1], "project", json)
			expect.Contains(t, got, "allowed only for downloads.\nTo allow it, run on the host: allow a.test")
		}
		for _, rules := range []string{"allowlist a.test", "allowlist *.test", "open"} {
			l.grantMirrors(registry, rules)
			expect.Equal(t, l.send("PUT", base+"/npm/a", "project"), "200 PUT a.test")
		}
	}
}

func TestAMirrorHasNoOtherWayIn(t *testing.T) {
	l := newLab(t)
	l.web(anyName, hello)
	l.tcp(public+":81", echo)
	const settings = "GOPROXY=http://a.test:81,https://a.test"
	l.grantMirrors(settings, "allowlist b.test")
	conn := l.dial("a.test:81")
	expect.Must(io.WriteString(conn, "\x00upload"))
	expect.Contains(t, l.logged(gateway.Denied).Reason, "only for downloads")
	expect.Contains(t, l.get("https://a.test", "Connection: Upgrade", "Upgrade: websocket"), "403 ")

	// An allowed host at the same address does not lead there.
	l.grantMirrors("GOPROXY=http://a.test", "allowlist b.test")
	expect.Contains(t, l.send("PUT", "http://b.test", "project", "Host: a.test"), "names another host")

	// Nor does a connection from when it was allowed outright.
	l.grantMirrors(settings, "allowlist a.test")
	conn = l.dial("a.test:81")
	expect.Must(conn.Write([]byte{0}))
	expect.Must(conn.Read(make([]byte, 1)))
	l.grantMirrors(settings, "allowlist")
	_, err := conn.Read(make([]byte, 1))
	expect.Error(t, err, "reset")

	// An open network does not include a private mirror.
	l.world.Names["office.test"], l.world.Servers["10.0.0.1:443"] = []netip.Addr{netip.MustParseAddr("10.0.0.1")}, l.world.Servers[public+":443"]
	l.grantMirrors("GOPROXY=https://office.test", "open")
	expect.Equal(t, l.get("https://office.test"), "200 hello office.test")
	expect.Contains(t, l.send("PUT", "https://office.test", "project"), "only for downloads")
}

func TestAMirrorsRedirectIsFollowedForThatURLAlone(t *testing.T) {
	l := newLab(t)
	for name, addr := range map[string]string{"office.test": "10.0.0.1", "store.test": "10.0.0.2", "metadata.test": "169.254.169.254"} {
		l.world.Names[name] = []netip.Addr{netip.MustParseAddr(addr)}
	}
	redirects := map[string]string{
		"/big": "https://b.test/first", "/first": "/signed?s=1", "/loop": "https://b.test/loop", "/plain": "http://b.test/signed",
		"/private": "https://store.test/signed", "/cloud": "https://metadata.test/", "/local": "https://127.0.0.1/", "/own": "https://" + policy.HostName,
	}
	l.web(anyName, func(w http.ResponseWriter, r *http.Request) {
		if to := redirects[r.URL.Path] + r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
			return
		}
		_, _ = fmt.Fprint(w, r.Host, r.URL, " ", r.Header.Get("Range"), r.Header.Get("Authorization"))
	})
	l.world.Servers["10.0.0.1:443"], l.world.Servers["10.0.0.2:443"] = l.world.Servers[public+":443"], l.world.Servers[public+":443"]
	const settings = "GOPROXY=https://a.test,https://office.test"
	l.grantMirrors(settings, "allowlist")
	expect.Equal(t, l.get("https://a.test/big", "Range: bytes=1-", "Authorization: mine"), "200 b.test/signed?s=1 bytes=1-")
	expect.Equal(t, l.logged(gateway.Allowed).Host, "b.test")
	expect.Contains(t, l.get("https://b.test/signed?s=1"), "not on the allow-list")
	expect.Contains(t, l.get("https://a.test/loop"), "redirects more than 10 times")
	expect.Equal(t, l.get("https://office.test/private"), "200 store.test/signed ")

	l.world.Asked()
	for _, url := range []string{
		"a.test/plain", "a.test/private", "a.test/?to=https://b.test/project", "a.test/?to=https://B%2etest/project",
		"office.test/cloud", "office.test/local", "office.test/own",
	} {
		expect.Equal(t, l.get("https://"+url), "302 ")
	}
	l.grantMirrors(settings, "allowlist !b.test")
	expect.Equal(t, l.get("https://a.test/big"), "302 ")
	expect.Equal(t, slices.ContainsFunc(l.world.Asked(), func(what string) bool { return strings.HasPrefix(what, "tcp") }), false)
}

func TestATokenInAMirrorsPathStaysOutside(t *testing.T) {
	const token, hidden = "q7Xk2Lp9Zr4Tw8Vb", "****************"
	for _, rules := range []string{"allowlist", "allowlist a.test"} {
		l := newLab(t)
		l.web("a.test", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", r.URL.Path)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(fmt.Sprint(r.URL.Path, " ", strings.Contains(r.URL.Path, token))))
		})
		l.grantMirrors("PIP_INDEX_URL=https://a.test/"+token+"/simple", rules)
		expect.Equal(t, l.get("https://a.test/"+hidden+"/files/a", "Range: bytes=1-4"), "200 /"+hidden+"/files/a true")
		expect.Equal(t, l.do(l.request("GET", "https://a.test/"+hidden, "")).Header.Get("Link"), "/"+hidden)
		expect.Equal(t, l.get("https://a.test/echo/"+hidden), "200 /echo/"+hidden+" false")
	}
}

func TestANameThatLooksLikeATokenSpoilsNoDownload(t *testing.T) {
	const name = "acme2corp"
	wheel := zipFile(expect.Files{name + "/a.py": ""})
	l := newLab(t)
	l.web("a.test", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"/" + name + "/a.whl": wheel, "/" + name + "/Release": "Origin: " + name}[r.URL.Path])
	})
	l.grantMirrors("PIP_INDEX_URL=https://a.test/"+name, "allowlist")
	expect.Equal(t, l.get("https://a.test/*********/a.whl"), "200 "+wheel)
	expect.Equal(t, l.get("https://a.test/"+name+"/Release"), "200 Origin: "+name)
}

func TestAMirrorsCertificateIsCheckedUnlessPipTrustsIt(t *testing.T) {
	l := newLab(t)
	l.web("other.test", hello)
	l.grantMirrors("PIP_INDEX_URL=https://a.test", "allowlist")
	expect.Contains(t, l.get("https://a.test"), "failed to verify certificate")
	l.grantMirrors("PIP_INDEX_URL=https://a.test\nPIP_EXTRA_INDEX_URL=https://b.test\nPIP_TRUSTED_HOST=b.test", "allowlist")
	expect.Equal(t, l.get("https://b.test"), "200 hello b.test")

	// A program with roots of its own is told what to do.
	expect.Error(t, tls.Client(l.dial("b.test:443"), &tls.Config{ServerName: "b.test", RootCAs: l.world.Roots}).Handshake(), "unknown authority")
	expect.Equal(t, l.logged(gateway.Denied).Cure, "allow b.test:443")
}

func TestClosedConnectionsFreeTheirSlots(t *testing.T) {
	l := newLab(t)
	l.tcp(public+":7", func(conn *net.TCPConn) {
		_, _ = conn.Write([]byte{1})
		<-t.Context().Done()
	})
	answer := make(chan struct{})
	l.tcp(public+":8", func(conn *net.TCPConn) {
		_, _ = io.ReadAll(conn)
		<-answer
		_, _ = io.WriteString(conn, "late")
	})
	l.start("open")
	waiting := l.dial(public + ":8")
	expect.OK(t, waiting.(interface{ CloseWrite() error }).CloseWrite())
	for range gateway.MaxConnections + 10 {
		conn := l.dial(public + ":7")
		expect.Must(conn.Read(make([]byte, 1)))
		expect.OK(t, conn.Close())
	}
	// One that is only half closed has kept its own.
	close(answer)
	expect.Equal(t, string(expect.Must(io.ReadAll(waiting))), "late")
}
