package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
)

const maxRedirects = 10

// follower sends a mirror's downloads, and follows their redirects to hosts that the guest may not
// reach. So the guest gets that one URL, and no access to a storage host that others can read from.
type follower struct {
	*relay
	next http.RoundTripper
	// asked is the guest's request target, in lower case and unescaped.
	asked    string
	exchange *exchange
}

func (r *relay) newFollower(next http.RoundTripper, request *http.Request, e *exchange) follower {
	query, _ := url.QueryUnescape(request.URL.RawQuery)
	return follower{r, next, strings.ToLower(request.URL.Path + "?" + request.URL.RawQuery + "?" + query), e}
}

// RoundTrip hands the guest any redirect that it does not follow, and the rules then decide as usual.
func (f follower) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := f.next.RoundTrip(request)
	from := &url.URL{Scheme: f.scheme, Host: request.Host, Path: request.URL.Path, RawPath: request.URL.RawPath}
	for hops := 0; err == nil && isRedirect(reply); hops++ {
		to, parseErr := from.Parse(reply.Header.Get("Location"))
		if parseErr != nil {
			break
		}
		if f.target.Name == policy.HostName {
			mirrors.RenameLoopback(to)
		}
		reply.Header.Set("Location", to.String())
		target, ok := mirrors.TargetOf(to)
		if !ok || !f.mayFollow(from, to, target) {
			break
		}
		if hops == maxRedirects {
			_ = reply.Body.Close()
			return nil, fmt.Errorf("it redirects more than %d times", maxRedirects)
		}
		hop := &http.Request{Method: request.Method, URL: to, Header: keepHeaders(request.Header, downloadHeaders)}
		next, hopErr := f.fetch(hop.WithContext(request.Context()), target, f.forRedirect(target), f.exchange)
		if _, denied := errors.AsType[policy.Denial](hopErr); denied {
			break
		}
		_ = reply.Body.Close()
		if reply, from = next, to; hopErr != nil {
			err = fmt.Errorf("its redirect to %s: %w", target, hopErr)
		}
	}
	return reply, err
}

func isRedirect(reply *http.Response) bool {
	codes := []int{http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}
	return slices.Contains(codes, reply.StatusCode) && reply.Header.Get("Location") != ""
}

func (f follower) mayFollow(from, to *url.URL, target policy.Target) bool {
	// If the guest has named the host, the mirror may only be repeating it, as an open redirect does.
	isGuestsChoice := strings.Contains(f.asked, target.Host()) || strings.Contains(f.asked, strings.ToLower(to.Hostname()))
	isDowngrade := from.Scheme == "https" && to.Scheme != "https"
	return !isGuestsChoice && !isDowngrade && f.rules().Judge(target) != nil
}

// forRedirect returns the change of policy under which a redirect to target is followed.
func (f *flow) forRedirect(target policy.Target) func(policy.Policy) policy.Policy {
	f.state.Lock()
	defer f.state.Unlock()
	mirror := f.dialled
	return func(p policy.Policy) policy.Policy { return p.ForRedirect(mirror, target) }
}

// fetch sends a request of the gateway's own, in a flow that is judged and logged like a guest's.
// The flow ends when the reply's body is closed.
func (g *Gateway) fetch(request *http.Request, target policy.Target, widen func(policy.Policy) policy.Policy, e *exchange) (*http.Response, error) {
	f := &flow{Gateway: g, protocol: "tcp", target: target, widen: widen}
	var reply *http.Response
	err := f.begin(request.Context())
	if err == nil {
		if proxy := f.forwarder(); proxy != nil && proxy.User != nil {
			e.proxyLogin = basicLogin(proxy.User)
		}
		reply, err = f.newRelay(nil, request.URL.Scheme).transport.RoundTrip(request)
	}
	if err == nil {
		reply.Body = &fetchedBody{reply.Body, f, sync.OnceFunc(f.end)}
		return reply, nil
	}
	if _, denied := errors.AsType[policy.Denial](err); denied {
		f.markRefused() // the guest will be denied in its turn
	} else {
		f.refuse(e.maskError(err))
	}
	f.end()
	return nil, err
}

type fetchedBody struct {
	io.ReadCloser
	flow *flow
	end  func()
}

func (b *fetchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.flow.received.Add(int64(n))
	return n, err
}

func (b *fetchedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
