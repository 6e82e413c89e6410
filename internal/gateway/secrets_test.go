package gateway_test

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

var (
	key         = spec.Secret{Name: "KEY", Value: "made-up-value", Hosts: []policy.Pattern{{Name: "api.test"}, {Name: "api.test", Port: 80}}}
	placeholder = gateway.Placeholder(key.Name)
	stars       = strings.Repeat("*", len(key.Value))
)

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

// shout says what it got in a form that is not masked.
func shout(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	_, _ = io.WriteString(w, strings.ToUpper(fmt.Sprintf("%s|%s|%s|%s", r.Header.Get("X-Key"), password, r.URL.RawQuery, expect.Must(io.ReadAll(r.Body)))))
}

func TestASecretGoesIntoHeadersAndNowhereElse(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		l := newLab(t)
		l.web("api.test", shout)
		l.start("open", key)
		l.Client.Transport.(*http.Transport).ForceAttemptHTTP2 = proto == "HTTP/2.0"
		reply := l.do(l.request(http.MethodPost, "https://api.test/?"+placeholder, placeholder,
			"X-Key: Bearer "+placeholder, "Authorization: "+basic("git:"+placeholder), "Connection: close"))
		want := fmt.Sprintf("Bearer %s|%[1]s|%s|%[2]s", key.Value, placeholder)
		expect.Equal(t, string(expect.Must(io.ReadAll(reply.Body))), strings.ToUpper(want))
		expect.OK(t, reply.Body.Close())
		expect.Equal(t, reply.Proto, proto)
		expect.Equal(t, l.logged(gateway.Allowed).Secrets, []string{"KEY"})
	}
}

func TestASecretGoesOnlyToItsHostOverTLS(t *testing.T) {
	unfilled := "200 " + strings.ToUpper(placeholder) + "|||"
	l := newLab(t)
	l.web("a.test", shout)
	l.start("open", key)
	expect.Equal(t, l.get("https://a.test", "X-Key: "+placeholder), unfilled)
	expect.Equal(t, l.get("http://api.test", "X-Key: "+placeholder), unfilled)
	expect.Contains(t, l.get("https://api.test", "X-Key: "+placeholder), "502 sandbox could not reach api.test:443: tls: failed to verify certificate")
	expect.Contains(t, l.get("https://api.test", "X-Key: "+placeholder, "Host: a.test"), "403 ")

	l = newLab(t)
	l.web("api.test", shout)
	l.world.Servers["127.0.0.1:80"] = l.world.Servers[public+":80"]
	l.start("open "+policy.HostName+":80", key, spec.Secret{Name: "LOCAL", Value: "local", Hosts: []policy.Pattern{{Name: policy.HostName, Port: 80}}})
	both := "X-Key: " + placeholder + " " + gateway.Placeholder("LOCAL")
	expect.Equal(t, l.get("http://"+policy.HostName, both), strings.Replace(unfilled, "|", " LOCAL|", 1))
	expect.Equal(t, l.get("https://api.test", both), "200 MADE-UP-VALUE SANDBOX-LOCAL-PLACEHOLDER|||")
	// Taking it away holds for a connection that is open.
	l.Gateway.Grant(access("open"))
	expect.Equal(t, l.get("https://api.test", "X-Key: "+placeholder), unfilled)
}

func TestOtherHostsKeepTheirOwnTLS(t *testing.T) {
	l := newLab(t)
	l.web("a.test", hello)
	l.start("open", key)
	reply := l.do(l.request(http.MethodGet, "https://a.test", ""))
	expect.Equal(t, reply.TLS.PeerCertificates[0].Issuer.CommonName, l.ca.Leaf.Subject.CommonName)
}

func TestAnEchoIsMasked(t *testing.T) {
	l := newLab(t)
	l.web("api.test", func(w http.ResponseWriter, r *http.Request) {
		echoed := r.Header.Get("X-Key") + r.Header.Get("Authorization")
		w.Header().Set("X-Echo", echoed)
		w.Header().Set("Trailer", "X-Late")
		defer w.Header().Set("X-Late", echoed)
		var body io.Writer = w
		if r.Header.Get("Accept-Encoding") == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			body = zipped
		}
		_, _ = fmt.Fprint(body, r.Header.Get("Accept-Encoding"), "<", echoed, ">")
	})
	l.start("open", key)
	expect.Equal(t, l.get("https://api.test", "X-Key: "+placeholder, "Accept-Encoding: br, gzip"), "200 gzip<"+stars+">")
	expect.Equal(t, l.get("https://api.test", "X-Key: "+placeholder, "Accept-Encoding: br"), "200 identity<"+stars+">")
	expect.Equal(t, l.get("https://api.test", "Authorization: "+basic("a:"+placeholder)), "200 <Basic "+strings.Repeat("*", 20)+">")

	reply := l.do(l.request(http.MethodGet, "https://api.test", "", "X-Key: "+placeholder))
	expect.Must(io.ReadAll(reply.Body))
	expect.Equal(t, []string{reply.Header.Get("X-Echo"), reply.Trailer.Get("X-Late")}, []string{stars, stars})
}

// The server sends nothing more until the guest has what came before, so any buffering hangs.
func TestEventsArriveAsTheyAreSent(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		l := newLab(t)
		events := make(chan string)
		l.web("api.test", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			w.(http.Flusher).Flush()
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			for event := range events {
				_, _ = io.WriteString(zipped, event)
				_ = zipped.Flush()
				w.(http.Flusher).Flush()
			}
		})
		l.start("open", key)
		l.Client.Transport.(*http.Transport).ForceAttemptHTTP2 = http2
		reply := l.do(l.request(http.MethodGet, "https://api.test/v1/messages", ""))
		for _, event := range []string{"data: one\n\n", "data: " + key.Value + "\n\n", "ends like the value: ma"} {
			events <- event
			got := make([]byte, len(event))
			expect.Must(io.ReadFull(reply.Body, got))
			expect.Equal(t, string(got), strings.ReplaceAll(event, key.Value, stars))
		}
		close(events)
		expect.OK(t, reply.Body.Close())
	}
}

func TestAnUpgradedConnectionPasses(t *testing.T) {
	l := newLab(t)
	l.web("api.test", func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n%s%s\n", r.Header.Get("X-Key"), r.Header.Get("Sec-Websocket-Extensions"))
		_, _ = io.Copy(conn, buffered)
	})
	l.start("open", key)
	reply := l.do(l.request(http.MethodGet, "https://api.test", "",
		"Connection: Upgrade", "Upgrade: websocket", "X-Key: "+placeholder, "Sec-WebSocket-Extensions: permessage-deflate"))
	lines := bufio.NewReader(reply.Body)
	expect.Equal(t, expect.Must(lines.ReadString('\n')), stars+"\n")
	expect.Must(io.WriteString(reply.Body.(io.Writer), placeholder+"\n"))
	expect.Equal(t, expect.Must(lines.ReadString('\n')), placeholder+"\n")
	expect.OK(t, reply.Body.Close())
	expect.Equal(t, l.logged(gateway.Allowed).Secrets, []string{"KEY"})
}

func TestARefusedRequestDoesNotShieldItsConnectionFromARule(t *testing.T) {
	l := newLab(t)
	l.web("api.test", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	l.start("open", key)
	reply := l.do(l.request(http.MethodGet, "https://api.test", ""))
	expect.Contains(t, l.get("https://api.test", "Host: a.test"), "403 ")
	l.Gateway.Grant(access("none"))
	if _, err := io.ReadAll(reply.Body); err == nil {
		t.Fatal("the reply was not cut")
	}
}

func TestAnErrorOfTheGatewaysQuotesNoSecret(t *testing.T) {
	l := newLab(t)
	l.web("api.test", hello)
	l.start("open", spec.Secret{Name: key.Name, Value: `made"up`, Hosts: key.Hosts})
	l.Client.Transport.(*http.Transport).ForceAttemptHTTP2 = false
	expect.Contains(t, l.get("https://api.test", "Connection: Upgrade", "Upgrade: "+placeholder), `Upgrade request header: ["`+placeholder)
}

func TestASecretCanOptInToQueries(t *testing.T) {
	l := newLab(t)
	l.web("api.test", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.URL.Query().Get("key") == "made up&value", " ", r.URL.RawQuery)
	})
	l.start("open", spec.Secret{Name: key.Name, Value: "made up&value", Hosts: key.Hosts, InQuery: true})
	began := time.Now()
	expect.Equal(t, l.get("https://api.test/?a=%7e&key="+placeholder), "200 true a=%7e&key=***************")
	expect.Equal(t, l.Gateway.Denials(began), nil)
	expect.Equal(t, l.get("http://api.test/?key="+placeholder), "200 false key="+placeholder)
}

func TestAnUnfilledPlaceholderIsReported(t *testing.T) {
	l := newLab(t)
	l.web(anyName, shout)
	l.start("open", key)
	reported := func(url, body string, headers ...string) (text string) {
		began := time.Now()
		l.send(http.MethodPost, url, body, headers...)
		for _, e := range l.Gateway.Denials(began) {
			text += e.Reason + " " + e.Cure
		}
		return text
	}
	expect.Contains(t, reported("https://api.test/?key="+placeholder, ""), "query string sandbox secret set KEY --in-query")
	expect.Contains(t, reported("https://api.test/"+placeholder, ""), "into a path")
	expect.Contains(t, reported("https://api.test", strings.Repeat("a", 32<<10-5)+placeholder), "into a body")
	expect.Contains(t, reported("http://api.test", "", "Authorization: "+basic("a:"+placeholder)), "only over HTTPS")
	expect.Equal(t, reported("https://api.test", "the agent says "+placeholder, "X-Key: "+placeholder), "")
	expect.Equal(t, reported("http://a.test/?key="+placeholder, ""), "")
}

func TestTheVariablesPrefixGoesWithItsPlaceholder(t *testing.T) {
	copilot := key
	copilot.Name = "COPILOT_GITHUB_TOKEN"
	expect.Equal(t, gateway.Variable(copilot.Name), "github_pat_sandbox-COPILOT_GITHUB_TOKEN-placeholder")
	l := newLab(t)
	l.web("api.test", shout)
	l.start("open", copilot)
	for _, text := range []string{gateway.Variable(copilot.Name), gateway.Placeholder(copilot.Name)} {
		expect.Equal(t, l.get("https://api.test", "X-Key: "+text), "200 "+strings.ToUpper(key.Value)+"|||")
	}
}
