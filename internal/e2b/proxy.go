package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

const trafficHeader = "E2b-Traffic-Access-Token"

func guestAddress(port uint16) string { return fmt.Sprint("guest:", port) }

// dialer connects to a port of r's guest, whatever the address's host.
func (s *server) dialer(r *rental) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		_, text, _ := net.SplitHostPort(address)
		port, _ := strconv.ParseUint(text, 10, 16)
		r.changing.RLock()
		if err := s.checkRuns(r, http.StatusBadGateway); err != nil {
			r.changing.RUnlock()
			return nil, err
		}
		guest, err := s.sandboxOf(r).Connect(s.life)
		if r.changing.RUnlock(); err != nil {
			return nil, err
		}
		conn, err := wire.E2B.Dial(ctx, guest, uint16(port))
		if err != nil && port != wire.EnvdPort && !errors.Is(err, wire.ErrLost) {
			err = refuse(http.StatusBadGateway, "the sandbox is running but port is not open: %d", port)
		}
		return conn, err
	}
}

// proxy passes a request on to a port of a sandbox. A signed URL may leave id empty.
func (s *server) proxy(w http.ResponseWriter, request *http.Request, id string, port uint16) {
	r, err := s.admit(request, id, port)
	if err == nil && s.read(r).Phase == paused && s.read(r).AutoResumes {
		err = s.resume(r, defaultTimeout)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, ErrorLog: silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", guestAddress(port), p.In.URL.RawQuery
			for _, name := range []string{"X-Api-Key", "X-Access-Token", trafficHeader} {
				p.Out.Header.Del(name)
			}
			if port != wire.EnvdPort {
				p.SetXForwarded()
			}
		},
		ModifyResponse: func(reply *http.Response) error {
			// Over plain HTTP all sandboxes share an origin, and the guest chooses what a file holds.
			if port == wire.EnvdPort {
				reply.Header.Set("Content-Security-Policy", "sandbox")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			_ = s.change(r, func(record) error { return nil }) // a kill or a pause may be under way
			err = cmp.Or(s.checkRuns(r, http.StatusBadGateway), err)
			writeError(w, refuse(http.StatusBadGateway, "%s", asRefusal(err).Message))
		},
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(w, request)
}

// admit returns the sandbox, if the request has what its port asks for. As at E2B, that is nothing
// but the ID for an ordinary port, unless the client has said otherwise.
func (s *server) admit(request *http.Request, id string, port uint16) (*rental, error) {
	isSigned := port == wire.EnvdPort && request.URL.Path == "/files" && request.URL.Query().Has("signature")
	if id == "" && isSigned {
		for _, r := range s.records() {
			if hasSignature(request, r.Token) {
				id = r.ID
			}
		}
	}
	r := s.find(id)
	switch {
	case id == "":
		return nil, refuse(http.StatusUnauthorized, "the signature fits no sandbox")
	case r == nil:
		return nil, errGone(http.StatusBadGateway, id)
	}
	expires, err := strconv.ParseInt(request.URL.Query().Get("signature_expiration"), 10, 64)
	switch now := s.read(r); {
	case port != wire.EnvdPort && now.TrafficToken != "" && !isSecret(request.Header.Get(trafficHeader), now.TrafficToken):
		return nil, refuse(http.StatusForbidden, "this sandbox's ports need the header %s", trafficHeader)
	case !needsToken(port, request.URL.Path) || isSecret(request.Header.Get("X-Access-Token"), now.Token):
		return r, nil
	case !isSigned || !hasSignature(request, now.Token):
		return nil, refuse(http.StatusUnauthorized, "the access token or the signature is wrong")
	case err == nil && time.Now().Unix() > expires:
		return nil, refuse(http.StatusUnauthorized, "signature is already expired")
	}
	return r, nil
}

// needsToken holds for all that runs code or reaches files. The SDKs send no token with a call about contexts.
func needsToken(port uint16, urlPath string) bool {
	first, _, _ := strings.Cut(path.Clean("/" + urlPath)[1:], "/")
	return port == wire.EnvdPort || port == wire.InterpreterPort && first != "contexts" && first != "health"
}

// hasSignature reports whether the URL of a file was signed with a sandbox's token.
func hasSignature(request *http.Request, token string) bool {
	query, operation := request.URL.Query(), map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}[request.Method]
	text := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":" + token
	if query.Has("signature_expiration") {
		text += ":" + query.Get("signature_expiration")
	}
	sum := sha256.Sum256([]byte(text))
	return token != "" && isSecret(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
}
