package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// Login is a secret whose value is a bearer token that the host renews. Such a token opens a whole
// account, where it could make a key or steer another agent, so only some requests get it.
type Login struct {
	spec.Secret
	// Requests has each as "METHOD /path".
	Requests []string
	// Token returns the present token, which is another than rejected if there is one to be had.
	Token func(ctx context.Context, rejected string) (string, error)
}

// hasSecretsFor reports whether any secret or login may be sent to t.
func (a *Access) hasSecretsFor(t policy.Target) bool {
	return len(a.secretsFor(t)) > 0 || slices.ContainsFunc(a.Logins, func(l Login) bool { return l.IsFor(t) })
}

// loginClient puts a login's token into a request that has its placeholder.
type loginClient struct {
	*relay
	login    Login
	next     http.RoundTripper
	exchange *exchange
}

func (r *relay) newLoginClient(next http.RoundTripper, request *http.Request, e *exchange) http.RoundTripper {
	for _, login := range r.access.Load().Logins {
		if r.scheme == "https" && !r.isUnverified && login.IsFor(r.target) && request.Header.Get("Authorization") == "Bearer "+Placeholder(login.Name) {
			return loginClient{r, login, next, e}
		}
	}
	return next
}

func (c loginClient) RoundTrip(request *http.Request) (*http.Response, error) {
	if asked := request.Method + " " + request.URL.EscapedPath(); !slices.Contains(c.login.Requests, asked) {
		return nil, policy.Denial{Reason: fmt.Sprintf("%s is not for %.100q, which is not among the preset's login.requests", c.login.Name, asked)}
	}
	secret, err := c.login.Secret, error(nil)
	if secret.Value, err = c.login.Token(request.Context(), ""); err != nil {
		return nil, err
	}
	c.noteSecrets([]string{secret.Name})
	c.exchange.secrets = append(c.exchange.secrets, secret)
	c.exchange.masker.Add(secret.Name, secret.Value)
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+secret.Value)
	c.exchange.askForPlainReply(request.Header)
	reply, err := c.next.RoundTrip(request)
	if err != nil || reply.StatusCode != http.StatusUnauthorized {
		return reply, err
	}
	token, err := c.login.Token(request.Context(), secret.Value)
	if err == nil && token == secret.Value {
		return reply, nil
	}
	if _ = reply.Body.Close(); err != nil {
		return nil, err
	}
	// The request's body is gone. A harness repeats a request after this status, while after a 401 it would give up.
	return &http.Response{
		StatusCode: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"1"}}, Request: request, ContentLength: -1,
		Body: io.NopCloser(strings.NewReader("sandbox has renewed the login; repeat the request.\n")),
	}, nil
}
