package desktop

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/coder/websocket"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

// echoingViewer shows a guest whose VNC server repeats what it is told.
func echoingViewer(t *testing.T) Links {
	services := wire.Mux{}
	wire.View.Handle(services, func(s *wire.Stream, _ wire.None) (wire.None, error) {
		_, err := io.Copy(s.Writer(), s.Reader())
		return wire.None{}, err
	})
	return expect.Must(Serve(t.Context(), fstest.MapFS{"vnc.html": {Data: []byte("the page")}}, func(context.Context) (net.Conn, error) {
		host, guest := net.Pipe()
		go services.Answer(guest)
		return host, nil
	}))
}

func TestOnlyTheLinkOpensTheViewer(t *testing.T) {
	links := echoingViewer(t)
	host := expect.Must(url.Parse(links.Control)).Host
	for _, c := range []struct {
		url, host, origin string
		status            int
		body              string
	}{
		{links.Control, host, "", http.StatusOK, "the page"},
		{strings.TrimSuffix(links.Control, "/"), host, "", http.StatusOK, "the page"},
		{links.ViewOnly, strings.Replace(host, "127.0.0.1", "localhost", 1), "", http.StatusOK, "the page"},
		{links.ViewOnly + "mandatory.json", host, "", http.StatusOK, `"view_only":true`},
		{"http://" + host + "/", host, "", http.StatusNotFound, "not valid"},
		{"http://" + host + "/vnc.html", host, "", http.StatusNotFound, "not valid"},
		{links.Control[:len(links.Control)-2] + "/", host, "", http.StatusNotFound, "not valid"},
		{links.Control + "%2e%2e/sandbox.json", host, "", http.StatusBadRequest, ""},
		{links.Control, "rebound.example.test", "", http.StatusForbidden, "as the address"},
		{links.Control + "socket", host, "", http.StatusForbidden, "own page"},
		{links.Control + "socket", host, "http://127.0.0.1:1", http.StatusForbidden, "own page"},
		{links.Control + "socket", host, "null", http.StatusForbidden, "own page"},
	} {
		request := expect.Must(http.NewRequest(http.MethodGet, c.url, nil))
		if request.Host = c.host; c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response, err := http.DefaultClient.Do(request)
		expect.Error(t, err, "")
		body := expect.Must(io.ReadAll(response.Body))
		if _ = response.Body.Close(); response.StatusCode != c.status || !strings.Contains(string(body), c.body) {
			t.Errorf("%+v: %s, %s", c, response.Status, body)
		}
	}
}

// The handshake, and messages that ask for the picture.
const (
	greeting = "RFB 003.008\n\x01\x01"
	encoding = "\x02\x00\x00\x01\x00\x00\x00\x07"
	terms    = "\x06\x00\x00\x00\xff\xff\xff\xf8\x1f\x00\x00\x01\x00\x00\x00\x00"
	update   = "\x03\x00\x00\x00\x00\x00\x05\x00\x03\x20"
)

// A key, a click in both forms, the clipboard in both forms, and a new size.
var meddling = "\x04\x01\x00\x00\x00\x00\x00a" + "\xff\x00\x00\x01\x00\x00\x00a\x00\x00\x00\x1e" +
	"\x05\x01\x00\x03\x00\x03" + "\x05\x80\x00\x03\x00\x03\x03" +
	"\x06\x00\x00\x00\x00\x00\x00\x02\x03\x03" + "\x06\x00\x00\x00\xff\xff\xff\xfc\x10\x03\x03\x03" +
	"\xfb\x00\x01\x00\x01\x00\x01\x00" + strings.Repeat("\x03", 16)

func TestAViewOnlyLinkCannotTouchTheDesktop(t *testing.T) {
	links := echoingViewer(t)
	sent := greeting + encoding + terms + meddling + update
	for link, want := range map[string]string{links.Control: sent, links.ViewOnly: greeting + encoding + terms + update} {
		origin := http.Header{"Origin": {"http://" + expect.Must(url.Parse(link)).Host}}
		socket, _, err := websocket.Dial(t.Context(), link+"socket", &websocket.DialOptions{HTTPHeader: origin}) //nolint:bodyclose // Dial has
		expect.Error(t, err, "")
		conn := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
		expect.Must(io.WriteString(conn, sent))
		got := make([]byte, len(want))
		expect.Must(io.ReadFull(conn, got))
		expect.Equal(t, string(got), want)
		_ = socket.CloseNow()
	}
}

// What a watcher lets through has no message that it would hold back.
func FuzzWatcher(f *testing.F) {
	f.Add([]byte(greeting + meddling + update + encoding[:5]))
	f.Fuzz(func(t *testing.T, sent []byte) {
		once, _ := io.ReadAll(&viewOnlyFilter{from: iotest.OneByteReader(bytes.NewReader(sent))})
		twice, err := io.ReadAll(&viewOnlyFilter{from: bytes.NewReader(once)})
		if err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%q became %q: %v", once, twice, err)
		}
	})
}
