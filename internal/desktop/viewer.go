package desktop

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxViewers keeps viewers from using up the streams that commands need.
const maxViewers = 16

// Links are the URLs of a viewer.
type Links struct {
	Control  string `json:"control"`
	ViewOnly string `json:"view_only"`
}

// viewer serves noVNC, and proxies its WebSocket to the guest.
type viewer struct {
	page              fs.FS
	guest             wire.Opener
	port              string
	control, viewOnly string // tokens
	viewerSlots       chan struct{}
}

// Serve shows the guest's desktop on the host's loopback until ctx ends. page holds noVNC's files.
func Serve(ctx context.Context, page fs.FS, guest wire.Opener) (Links, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return Links{}, err
	}
	v := &viewer{page: page, guest: guest, control: rand.Text(), viewOnly: rand.Text(), viewerSlots: make(chan struct{}, maxViewers)}
	_, v.port, _ = net.SplitHostPort(listener.Addr().String())
	server := &http.Server{
		Handler: v, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	base := "http://" + listener.Addr().String() + "/"
	return Links{Control: base + v.control + "/", ViewOnly: base + v.viewOnly + "/"}, nil
}

func (v *viewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	is := func(want string) bool { return subtle.ConstantTimeCompare([]byte(token), []byte(want)) == 1 }
	origin := r.Header.Get("Origin")
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	// Any other Host means DNS rebinding.
	case !slices.Contains([]string{"127.0.0.1:" + v.port, "localhost:" + v.port}, r.Host):
		http.Error(w, "Use 127.0.0.1:"+v.port+" as the address.", http.StatusForbidden)
	case (origin != "" || name == "socket") && origin != "http://"+r.Host:
		http.Error(w, "Only the viewer's own page may ask for this.", http.StatusForbidden)
	case !is(v.control) && !is(v.viewOnly):
		http.Error(w, "This link is not valid. Get a new one with `sandbox desktop open`.", http.StatusNotFound)
	case is(v.control) && isOtherUser(r):
		http.Error(w, "This link is for the user who runs the sandbox. Ask for a --view-only one.", http.StatusForbidden)
	case r.URL.Path == "/"+token:
		http.Redirect(w, r, "/"+token+"/", http.StatusFound)
	case name == "socket":
		v.proxySocket(w, r, is(v.viewOnly))
	case name == "defaults.json" || name == "mandatory.json":
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(settingsFor(name == "mandatory.json", is(v.viewOnly)))
	case name == "":
		http.ServeFileFS(w, r, v.page, "vnc.html")
	default:
		http.ServeFileFS(w, r, v.page, name)
	}
}

// settings are noVNC's settings. The user can change a default, but not a mandatory setting.
type settings struct {
	Host        *string `json:"host,omitempty"`
	Path        string  `json:"path,omitempty"`
	Autoconnect bool    `json:"autoconnect,omitempty"`
	Reconnect   bool    `json:"reconnect,omitempty"`
	ViewOnly    bool    `json:"view_only,omitempty"`
	Resize      string  `json:"resize,omitempty"`
	Compression *int    `json:"compression,omitempty"`
	Quality     int     `json:"quality,omitempty"`
}

func settingsFor(mandatory, viewOnly bool) settings {
	switch {
	case mandatory:
		return settings{Host: new(""), Path: "socket", Autoconnect: true, ViewOnly: viewOnly}
	case viewOnly:
		return settings{Reconnect: true, Resize: "scale", Compression: new(1), Quality: 9}
	default:
		return settings{Reconnect: true, Resize: "remote", Compression: new(1), Quality: 9}
	}
}

func (v *viewer) proxySocket(w http.ResponseWriter, r *http.Request, viewOnly bool) {
	select {
	case v.viewerSlots <- struct{}{}:
		defer func() { <-v.viewerSlots }()
	default:
		http.Error(w, "This desktop has too many viewers. Close one.", http.StatusServiceUnavailable)
		return
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	conn := websocket.NetConn(r.Context(), socket, websocket.MessageBinary)
	browser := browserEnd{conn, conn}
	if viewOnly {
		browser.Reader = &viewOnlyFilter{from: conn}
	}
	_, _ = wire.View.Converse(r.Context(), v.guest, wire.None{}, func(s *wire.Stream) (wire.None, error) {
		return wire.None{}, s.Splice(browser)
	})
}

// browserEnd is a WebSocket as a wire.Duplex. VNC has no use for a half-close.
type browserEnd struct {
	io.Reader
	io.WriteCloser
}

func (b browserEnd) CloseWrite() error { return b.Close() }
