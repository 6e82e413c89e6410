package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

// CheckSecret returns an error unless secret may be sent to the URL of s.
func CheckSecret(s spec.Tool, secret spec.Secret) error {
	u, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	port, _ := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	to := policy.Target{Port: uint16(port)}
	to.Name, _ = policy.Canonical(u.Hostname())
	if addr, _ := netip.ParseAddr(u.Hostname()); addr.IsLoopback() || to.Name == "localhost" {
		to.Name = policy.HostName
	} else if to.Name == policy.HostName {
		return fail(ExitRefused, "a tool runs on the host, so its URL in "+s.Source+" needs 127.0.0.1", "%s cannot reach %s", s.Name, to.Name)
	} else if u.Scheme != "https" {
		return fail(ExitRefused, "the user can give it an https URL in "+s.Source, "%s would send %s in the clear", s.Name, secret.Name)
	}
	if secret.IsFor(to) {
		return nil
	}
	next := fmt.Sprintf("the user can allow that with `sandbox secret set %s --host %s`", secret.Name, strings.TrimSuffix(to.String(), ":443"))
	return fail(ExitRefused, next, "%s may not be sent to %s, where %s is", secret.Name, u.Host, s.Name)
}

// headerTransport adds a tool's headers to requests for the tool's own origin, and refuses all other requests.
type headerTransport struct {
	*http.Transport
	origin  *url.URL
	headers [][2]string
}

func (s headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != s.origin.Scheme || req.URL.Host != s.origin.Host {
		return nil, errors.New("that is another server")
	}
	req = req.Clone(req.Context())
	for _, header := range s.headers {
		req.Header.Set(header[0], header[1])
	}
	reply, err := s.Transport.RoundTrip(req)
	if err == nil {
		reply.Body = &boundedBody{reply.Body, maxMessage}
	}
	return reply, err
}

// boundedBody limits the size of a reply, since the MCP client reads one to its end.
type boundedBody struct {
	io.ReadCloser
	room int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.room -= n; b.room < 0 {
		return 0, errors.New("its reply is over " + ui.Bytes(maxMessage))
	}
	return n, err
}

// endpoint is a tool's URL, and the client for it.
type endpoint struct {
	base   *url.URL
	client *http.Client
}

func newEndpoint(t *declared) endpoint {
	base, _ := url.Parse(t.URL) // it was checked when it was declared
	s := headerTransport{t.host.Transport(), base, t.fill(t.Headers)}
	// Follow no redirect: nobody has granted or approved that second request.
	return endpoint{base, &http.Client{Transport: s, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

type getArgs struct {
	Path  string   `json:"path" is:"positional" help:"what follows the tool's own URL, such as /items/7"`
	Query []string `json:"query" help:"KEY=VALUE, for the query string"`
}

type sendArgs struct {
	getArgs
	Body json.RawMessage `json:"body" help:"JSON, or any other text"`
	Form []string        `json:"form" help:"KEY=VALUE, for a form in place of a body"`
	Type string          `json:"type" help:"the body's Content-Type, if it is not JSON or plain text"`
}

func (e endpoint) actions() (actions []Action) {
	for _, name := range spec.HTTPActions {
		method := strings.ToUpper(name)
		action := Define(name, "Send a "+method+" request, and print the reply's body", func(ctx context.Context, call *Call, args sendArgs) (Result, error) {
			req, err := e.request(ctx, method, args)
			if err != nil {
				return Result{}, err
			}
			return e.send(req, call.limit)
		})
		action.validate = validateAs(func(args sendArgs) error {
			_, err := e.request(context.Background(), method, args)
			return err
		})
		if action.needsArgs = method != http.MethodGet; method == http.MethodGet {
			action.Params = slices.DeleteFunc(action.Params, func(p Param) bool { return p.Name != "path" && p.Name != "query" })
		}
		actions = append(actions, action)
	}
	return actions
}

func (e endpoint) request(ctx context.Context, method string, args sendArgs) (*http.Request, error) {
	target, err := e.targetURL(args.getArgs)
	if err != nil {
		return nil, err
	}
	body, kind, text := []byte(args.Body), "application/json", ""
	switch {
	case len(args.Form) > 0 && body != nil:
		return nil, errors.New("--form and --body cannot be combined")
	case len(args.Form) > 0:
		form := url.Values{}
		if err := addPairs(form, args.Form); err != nil {
			return nil, err
		}
		body, kind = []byte(form.Encode()), "application/x-www-form-urlencoded"
	case body != nil && body[0] == '"' && json.Unmarshal(body, &text) == nil:
		body, kind = []byte(text), "text/plain; charset=utf-8"
	}
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err == nil && body != nil {
		req.Header.Set("Content-Type", cmp.Or(args.Type, kind))
	}
	return req, err
}

// targetURL returns the URL of a request, which must be below the tool's URL.
func (e endpoint) targetURL(args getArgs) (string, error) {
	below := func(err error) error { return hint.With(err, "give a path such as /items/7") }
	if len(args.Path) > maxPath {
		return "", below(errors.New("the path is over " + ui.Bytes(maxPath)))
	}
	ref, err := url.Parse("/" + strings.TrimLeft(args.Path, "/"))
	if err != nil || strings.Contains(ref.Path, "://") {
		return "", below(fmt.Errorf("%.80q is not a path", args.Path))
	}
	if err := checkBelow(ref.Path); err != nil {
		return "", below(err)
	}
	query, err := url.ParseQuery(ref.RawQuery)
	if err := cmp.Or(err, addPairs(query, args.Query)); err != nil {
		return "", err
	}
	for key, values := range e.base.Query() {
		if query.Has(key) {
			return "", fmt.Errorf("the user has fixed %q in the query", key)
		}
		query[key] = values
	}
	target := *e.base
	if target.RawQuery = query.Encode(); args.Path != "" && args.Path[0] != '?' {
		target.Path, target.RawPath = strings.TrimSuffix(target.Path, "/")+ref.Path, strings.TrimSuffix(target.EscapedPath(), "/")+ref.EscapedPath()
	}
	return target.String(), nil
}

const (
	maxPath      = 8 << 10
	maxDecodings = 4
)

// checkBelow refuses a path that leads upward, however often a server may decode it.
func checkBelow(path string) error {
	decoder := strings.NewReplacer("%25", "%", "%2e", ".", "%2f", "/", "%5c", `\`, "%3b", ";")
	path = strings.ToLower(path)
	for range maxDecodings {
		if slices.Contains(strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune("/\\; \t\r\n\x00", r) }), "..") {
			return errors.New("a path cannot have .. in it")
		}
		decoded := decoder.Replace(path)
		if decoded == path {
			return nil
		}
		path = decoded
	}
	return fmt.Errorf("the path is %%-encoded more than %d times", maxDecodings)
}

func addPairs(values url.Values, pairs []string) error {
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%.60q is not KEY=VALUE", pair)
		}
		values.Add(key, value)
	}
	return nil
}

func (e endpoint) send(req *http.Request, limit int) (Result, error) {
	reply, err := e.client.Do(req)
	if err != nil {
		return Result{}, fail(ExitBroken, checkFirst, "%s: %w", e.base.Host, withoutURL(err))
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, int64(limit+maskMargin)))
	if err != nil {
		return Result{}, fail(ExitBroken, checkFirst, "the reply of %s broke off: %w", e.base.Host, err)
	}
	result := Result{Text: string(body)}
	if reply.StatusCode >= http.StatusMultipleChoices {
		result.Exit, result.Notes = ExitFailed, "HTTP "+reply.Status+"\n"
	}
	// These headers tell the caller where to continue, and when.
	for _, name := range []string{"Location", "Link", "Retry-After"} {
		for _, value := range reply.Header.Values(name) {
			result.Notes += name + ": " + value + "\n"
		}
	}
	return result, nil
}

// withoutURL removes a tool's URL from an error, since a webhook's URL is its key.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
