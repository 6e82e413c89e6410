package chromium_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// pages is a web, by host and path. One that begins with "-> " redirects.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, ok := p[r.Host+r.URL.Path]
	if to, redirects := strings.CutPrefix(page, "-> "); redirects {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
		return
	}
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprint(w, "<!doctype html>", page)
}

// agent uses a browser, and ends the test at the first error.
type agent struct {
	*chromium.Browser
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, web browsertest.Web, state chromium.State) agent {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	b, err := chromium.Attach(ctx, web.Start(t), chromium.Options{State: state})
	expect.OK(t, err)
	return agent{b, t, ctx}
}

func open(t *testing.T, web http.Handler, address string) agent {
	t.Helper()
	a := start(t, browsertest.NewWeb(t, web), chromium.State{})
	a.open(address)
	return a
}

func (a agent) open(address string) {
	a.t.Helper()
	expect.OK(a.t, a.Navigate(a.ctx, address))
}

func (a agent) read() chromium.View {
	a.t.Helper()
	view, err := a.Read(a.ctx, 1)
	expect.OK(a.t, err)
	return view
}

func (a agent) find(description string) int {
	a.t.Helper()
	return browsertest.Element(a.t, a.read().Text, description)
}

func (a agent) click(description string) {
	a.t.Helper()
	expect.OK(a.t, a.Click(a.ctx, a.find(description), false))
}

func (a agent) wait(text string) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.ctx, time.Minute)
	defer cancel()
	if err := a.Wait(ctx, text, false); err != nil {
		a.t.Fatalf("waiting for %q: %v\n%+v", text, err, a.read())
	}
}

func (a agent) screenshot() image.Image {
	a.t.Helper()
	data, err := a.Screenshot(a.ctx)
	expect.OK(a.t, err)
	return expect.Must(png.Decode(bytes.NewReader(data)))
}

func secret(value string, hosts ...string) spec.Secret {
	s := spec.Secret{Name: "PASSWORD", Value: value}
	for _, host := range hosts {
		s.Hosts = append(s.Hosts, expect.Must(policy.ParsePattern(host)))
	}
	return s
}
