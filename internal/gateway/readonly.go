package gateway

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
)

// claimWrite returns a Denial if the flow's server is allowed only for downloads. Otherwise the flow
// may carry anything, and is cut if the server later becomes read-only.
func (f *flow) claimWrite() error {
	f.state.Lock()
	defer f.state.Unlock()
	err := f.rules().JudgeWrite(f.target, f.dialled)
	f.writes = f.writes || err == nil
	return err
}

func (f *flow) isReadOnly() bool {
	f.state.Lock()
	defer f.state.Unlock()
	return f.rules().JudgeWrite(f.target, f.dialled) != nil
}

// isDownload reports whether a request only reads from a server that has the given mirrors.
func isDownload(request *http.Request, at mirrors.List) bool {
	switch {
	case request.Header.Get("Upgrade") != "" || request.URL.Query().Has("_method"):
		return false
	case request.Method == http.MethodPost:
		isJSON := strings.HasPrefix(request.Header.Get("Content-Type"), "application/json")
		return isJSON && request.URL.RawQuery == "" && at.IsAudit(at.FillTokens(request.URL.EscapedPath()))
	default:
		return (request.Method == http.MethodGet || request.Method == http.MethodHead) && request.ContentLength == 0
	}
}

// downloadHeaders are the headers that say which bytes a client wants, and in which form.
var downloadHeaders = []string{
	"Accept", "Accept-Encoding", "Cache-Control", "If-Match", "If-Modified-Since", "If-None-Match", "If-Range",
	"If-Unmodified-Since", "Pragma", "Range", "User-Agent",
}

// mirrorHeaders are the others that a read-only server gets.
var mirrorHeaders = []string{"Authorization", "Content-Encoding", "Content-Type", "Npm-Command", "Private-Token"}

func keepHeaders(header http.Header, lists ...[]string) http.Header {
	kept := http.Header{}
	for _, name := range slices.Concat(lists...) {
		if values, ok := header[name]; ok {
			kept[name] = values
		}
	}
	return kept
}

// restrict leaves a request nothing that could change its method, such as X-HTTP-Method-Override,
// or the host that the server redirects to, such as X-Forwarded-Host.
func (r *relay) restrict(p *httputil.ProxyRequest) {
	p.Out.Header, p.Out.Trailer = keepHeaders(p.Out.Header, downloadHeaders, mirrorHeaders), nil
	p.Out.Host = hostHeader(r.scheme, r.target)
}

func hostHeader(scheme string, t policy.Target) string {
	usual := map[string]int{"http": 80, "https": 443}[scheme]
	return strings.TrimSuffix(t.String(), ":"+strconv.Itoa(usual))
}
