package gateway

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/redact"
	"github.com/sandbox/sandbox/internal/spec"
)

// Placeholder returns what a guest has in place of a secret. It is worth nothing
// outside the sandbox, so it need not be hard to guess, and stays right in a fork.
func Placeholder(name string) string { return "sandbox-" + name + "-placeholder" }

// variablePrefixes are for the variables whose programs ignore a key that does not begin as a real one does.
var variablePrefixes = map[string]string{"COPILOT_GITHUB_TOKEN": "github_pat_"}

// Variable returns the value of a secret's variable in a guest.
func Variable(name string) string { return variablePrefixes[name] + Placeholder(name) }

func (a *Access) secretsFor(t policy.Target) (secrets []spec.Secret) {
	for _, s := range a.Secrets {
		if s.IsFor(t) {
			secrets = append(secrets, s)
		}
	}
	return secrets
}

func (f *flow) noteSecrets(names []string) {
	f.state.Lock()
	defer f.state.Unlock()
	f.secrets = slices.Compact(slices.Sorted(slices.Values(append(names, f.secrets...))))
}

// exchange puts secrets into one request, and masks them in its reply.
type exchange struct {
	secrets []spec.Secret
	// proxyLogin is the login for the host's proxy, which the proxy may quote on an error page.
	proxyLogin string
	// logins are what the gateway has signed in to a registry with, which it may quote likewise.
	logins []string
	masker redact.Set
}

// framing lists the headers that say how a request travels. They get no secrets, since errors quote them.
var framing = []string{"Connection", "Content-Length", "Expect", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// fill puts the values in place of their placeholders, and returns the names of those that it used.
func (e *exchange) fill(header http.Header) (used []string) {
	if len(e.secrets) == 0 {
		return nil
	}
	var pairs []string
	for _, s := range e.secrets {
		pairs = append(pairs, Variable(s.Name), s.Value, Placeholder(s.Name), s.Value)
		e.masker.Add(s.Name, s.Value)
	}
	replacer := strings.NewReplacer(pairs...)
	replace := func(text string) string {
		for _, s := range e.secrets {
			if strings.Contains(text, Placeholder(s.Name)) {
				used = append(used, s.Name)
			}
		}
		return replacer.Replace(text)
	}
	for name, values := range header {
		if slices.Contains(framing, name) {
			continue
		}
		for i, value := range values {
			values[i] = replace(value)
			scheme, encoded, _ := strings.Cut(value, " ")
			if name != "Authorization" || !strings.EqualFold(scheme, "Basic") {
				continue
			}
			if login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil {
				if filled := replace(string(login)); filled != string(login) {
					values[i] = scheme + " " + encodeBasic(filled)
					e.masker.Add("", strings.TrimRight(encodeBasic(filled), "="))
				}
			}
		}
	}
	return used
}

// fillQuery is fill for a query string, and for the secrets that may go there.
func (e *exchange) fillQuery(u *url.URL) (used []string) {
	var pairs []string
	for _, s := range e.secrets {
		if s.InQuery && strings.Contains(u.RawQuery, Placeholder(s.Name)) {
			value := url.QueryEscape(s.Value)
			pairs, used = append(pairs, Variable(s.Name), value, Placeholder(s.Name), value), append(used, s.Name)
		}
	}
	if len(pairs) > 0 {
		u.RawQuery = strings.NewReplacer(pairs...).Replace(u.RawQuery)
	}
	return used
}

// askForPlainReply has the reply come in a form that can be searched, if it is to be masked.
func (e *exchange) askForPlainReply(header http.Header) {
	if len(e.secrets) == 0 && e.masker.IsEmpty() {
		return
	}
	header.Del("Sec-Websocket-Extensions")
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") {
		header.Set("Accept-Encoding", "gzip")
	} else if header["Accept-Encoding"] != nil {
		header.Set("Accept-Encoding", "identity")
	}
}

func encodeBasic(login string) string { return base64.StdEncoding.EncodeToString([]byte(login)) }

// mask hides the values in a reply, as it streams.
func (e *exchange) mask(reply *http.Response) error {
	if reply.StatusCode >= http.StatusBadRequest {
		e.masker.Add("", e.proxyLogin)
		e.maskLogins()
	}
	if e.masker.IsEmpty() {
		return nil
	}
	e.maskHeader(reply.Header)
	body := reply.Body
	if socket, ok := body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = struct {
			io.Reader
			io.WriteCloser
		}{e.masker.Reader(socket, nil), socket}
		return nil
	}
	var plain io.Reader = body
	decoder := decoders[strings.ToLower(reply.Header.Get("Content-Encoding"))]
	if decoder != nil && reply.Request.Method != http.MethodHead && reply.StatusCode != http.StatusPartialContent {
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
		reply.ContentLength = -1
		plain = lazyReader(sync.OnceValues(func() (io.Reader, error) { return decode(decoder, body) }))
	}
	maskBody := e.masker.Reader
	if len(e.secrets) == 0 && reply.StatusCode == http.StatusOK && reply.Trailer == nil {
		maskBody = e.maskUnlessZip
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{maskBody(plain, func() { e.maskHeader(reply.Trailer) }), body}
	return nil
}

func (e *exchange) maskLogins() {
	for _, login := range e.logins {
		e.masker.Add("", login)
	}
}

func (e *exchange) maskHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = e.masker.StarsString(value)
		}
	}
}

// maskError hides the values in an error, which may quote what a server sent.
func (e *exchange) maskError(err error) error {
	text := err.Error()
	e.maskLogins()
	for _, s := range e.secrets {
		quoted := strconv.Quote(s.Value)
		text = strings.NewReplacer(s.Value, "***", quoted[1:len(quoted)-1], "***").Replace(text)
	}
	if text = e.masker.StarsString(text); text != err.Error() {
		return errors.New(text)
	}
	return err
}

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"zstd": func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	},
}

func decode(decoder func(io.Reader) (io.Reader, error), body io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(body)
	if _, err := buffered.Peek(1); err != nil {
		return nil, err // an empty body is in every encoding
	}
	return decoder(buffered)
}

// lazyReader lets a reply's head go out before any of its body has come.
type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
	r, err := open()
	if err != nil {
		return 0, err
	}
	return r.Read(p)
}
