package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// registryClient signs in to a container registry for the guest, which sees one that asks for nothing.
// So the guest gets neither a login nor a token, and no access to the server of tokens.
type registryClient struct {
	*relay
	next http.RoundTripper
	// named are the user's entries for this registry, which say what the host's login is for.
	named    []spec.Registry
	exchange *exchange
}

// newRegistryClient returns next itself for any other server, and where the guest is free to sign in by itself.
func (r *relay) newRegistryClient(next http.RoundTripper, e *exchange) http.RoundTripper {
	access := r.access.Load()
	named := access.registriesAt(r.target)
	if m, ok := access.Mirrors.Registry(r.target); !ok || m.URL.Scheme != r.scheme || len(named) == 0 && !r.isReadOnly() {
		return next
	}
	return registryClient{r, next, named, e}
}

func (a *Access) registriesAt(t policy.Target) []spec.Registry {
	return mirrors.RegistriesAt(a.Registries, t)
}

// isPlainRegistry reports whether Docker is only trying TLS first, and needs it to fail.
func (a *Access) isPlainRegistry(t policy.Target) bool {
	m, ok := a.Mirrors.Registry(t)
	return ok && m.URL.Scheme == "http"
}

var registryPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/v2/(?:(` + spec.RepositoryPattern + `)/(?:manifests|blobs|blobs/uploads|tags|referrers)/(?:\w[\w.:=-]*)?)?$`)
})

// grant is what one value of Authorization is good for.
type grant struct {
	target    policy.Target
	scope     string
	withLogin bool
}

func (c registryClient) RoundTrip(request *http.Request) (*http.Response, error) {
	match := registryPath().FindStringSubmatch(request.URL.EscapedPath())
	if match == nil || request.Header.Get("Authorization") != "" {
		return c.next.RoundTrip(request)
	}
	repository, isWrite := match[1], request.Method != http.MethodGet && request.Method != http.MethodHead
	// An open network is no leave to push in the user's name.
	g := grant{target: c.target, withLogin: c.hasLoginFor(repository) && (!isWrite || c.Policy().Outright().Names(c.target))}
	if repository != "" {
		g.scope = "repository:" + repository + ":" + transport.PullScope
	}
	if isWrite || strings.Contains(request.URL.Path, "/blobs/uploads/") {
		g.scope += ",push"
	}
	authorization, err := c.authorize(request.Context(), g)
	if err != nil {
		return nil, fmt.Errorf("sign in: %w", err)
	}
	request = request.Clone(request.Context())
	request.Host = hostHeader(c.scheme, c.target) // and not another site at that address
	if query := request.URL.Query(); query.Has("from") || query.Has("mount") {
		request.URL.RawQuery = "" // or the login would fetch a layer of any repository; the client uploads it instead
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
		c.exchange.logins = append(c.exchange.logins, authorization[strings.Index(authorization, " ")+1:])
	}
	reply, err := c.next.RoundTrip(request)
	if err == nil && reply.StatusCode == http.StatusUnauthorized {
		c.signIns.forget(g)
		c.explainRefusal(reply, g, repository)
	}
	return reply, err
}

func (c registryClient) hasLoginFor(repository string) bool {
	return slices.ContainsFunc(c.named, func(r spec.Registry) bool {
		_, prefix := r.Split()
		return prefix == "" || repository == "" || strings.HasPrefix(repository+"/", prefix+"/")
	})
}

// explainRefusal replaces a challenge, which the guest could not meet, with the next step.
func (c registryClient) explainRefusal(reply *http.Response, g grant, repository string) {
	host := c.hostName()
	message := fmt.Sprintf("%s has no %s, or it needs a login; to use the host's, run there: sandbox up --registry %[1]s/%[2]s", host, repository)
	switch {
	case g.withLogin:
		message = fmt.Sprintf("%s refused the host's login; check the name, or run on the host: docker login %[1]s", host)
	case c.hasLoginFor(repository):
		message = "to push with the host's login, run on the host: " + c.Cure(policy.Denial{Allow: c.target.String()})
	case repository == "":
		message = fmt.Sprintf("%s needs a login; to use the host's, run there: sandbox up --registry %[1]s", host)
	}
	text, _ := json.Marshal(transport.Diagnostic{Code: transport.DeniedErrorCode, Message: message})
	_ = reply.Body.Close()
	reply.StatusCode, reply.Header, reply.ContentLength = http.StatusForbidden, http.Header{"Content-Type": {"application/json"}}, -1
	reply.Body = io.NopCloser(strings.NewReader(`{"errors":[` + string(text) + "]}"))
}

// hostName returns the registry as the host's Docker knows it.
func (c registryClient) hostName() string {
	if len(c.named) == 0 {
		return mirrors.RegistryName(c.target)
	}
	host, _ := c.named[0].Split()
	return host
}

// signIns remembers values of Authorization.
type signIns struct {
	mu    sync.Mutex // held during a sign-in
	known map[grant]signIn
}

type signIn struct {
	authorization string
	expires       time.Time
}

func (s *signIns) forget(g grant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.known, g)
}

// authorize returns "" for a registry that asks for nothing.
func (c registryClient) authorize(ctx context.Context, g grant) (string, error) {
	// A token lasts at least a minute.
	const mostKnown, life = 256, 45 * time.Second
	s := &c.signIns
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.known[g]; time.Now().Before(known.expires) {
		return known.authorization, nil
	}
	if s.known == nil || len(s.known) >= mostKnown {
		s.known = map[grant]signIn{}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	authorization, err := c.signIn(ctx, g)
	if err == nil {
		s.known[g] = signIn{authorization, time.Now().Add(life)}
	}
	return authorization, err
}

func (c registryClient) signIn(ctx context.Context, g grant) (string, error) {
	server, err := name.NewRegistry(hostHeader(c.scheme, c.target), name.Insecure)
	if err != nil {
		return "", err
	}
	login := authn.Anonymous
	if g.withLogin {
		host, err := name.NewRegistry(c.hostName())
		if err == nil {
			login, err = authn.Resolve(ctx, c.Host.Logins, host)
		}
		if err != nil {
			return "", fmt.Errorf("the host's login: %w", err)
		}
	}
	config, err := authn.Authorization(ctx, login)
	if err != nil {
		return "", err
	}
	basic := config.Auth
	if config.Password != "" {
		basic = encodeBasic(config.Username + ":" + config.Password)
	}
	c.exchange.logins = append(c.exchange.logins, basic, config.Password, config.IdentityToken)
	challenge, err := transport.Ping(ctx, server, signInTransport(c))
	switch {
	case err != nil:
		return "", err
	case config.RegistryToken != "":
		return "Bearer " + config.RegistryToken, nil
	case strings.EqualFold(challenge.Scheme, "basic") && basic != "":
		return "Basic " + basic, nil
	case !strings.EqualFold(challenge.Scheme, "bearer"):
		return "", nil
	}
	token, err := transport.Exchange(ctx, server, authn.FromConfig(*config), signInTransport(c), strings.Fields(g.scope), challenge)
	if refusal, ok := err.(*transport.Error); ok && refusal.StatusCode < http.StatusInternalServerError { //nolint:errorlint // the library does not wrap it
		return "", nil // and the registry refuses in its turn
	}
	if err != nil {
		return "", err
	}
	return "Bearer " + cmp.Or(token.Token, token.AccessToken), nil
}

// signInTransport reaches the registry, and the server of tokens that it names, as if by a redirect.
type signInTransport registryClient

func (t signInTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	mirrors.RenameLoopback(request.URL)
	target, ok := mirrors.TargetOf(request.URL)
	if !ok || request.URL.Scheme != t.scheme && (t.scheme == "https" || request.URL.Host == hostHeader(t.scheme, t.target)) {
		return nil, fmt.Errorf("%s is not reached over %s", request.URL.Host, request.URL.Scheme)
	}
	return t.fetch(request, target, t.forRedirect(target), &exchange{})
}
