package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestALoginGoesOnlyIntoItsRequestsAndIsRenewedOutside(t *testing.T) {
	var renewals, oldest atomic.Int32
	token := func(n int32) string { return fmt.Sprint("made-up-token-", n) }
	l := newLab(t)
	l.web(anyName, func(w http.ResponseWriter, r *http.Request) {
		got := r.Header.Get("Authorization")
		if got < "Bearer "+token(oldest.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = fmt.Fprint(w, got, "|", strings.ToUpper(got))
	})
	l.start("open")
	granted := access("open")
	granted.Logins = []gateway.Login{{
		Secret: spec.Secret{Name: "LOGIN", Hosts: []policy.Pattern{{Name: "api.test"}}}, Requests: []string{"GET /models"},
		Token: func(_ context.Context, rejected string) (string, error) {
			if rejected == token(0) {
				renewals.Add(1)
			}
			return token(renewals.Load()), nil
		},
	}}
	l.Gateway.Grant(granted)
	bearer := "Bearer " + gateway.Placeholder("LOGIN")
	get := func(url string) string { return l.get(url, "Authorization: "+bearer) }

	expect.Equal(t, get("https://api.test/models?all"), "200 Bearer ***************|BEARER MADE-UP-TOKEN-0")
	for _, path := range []string{"/keys", "/models/", "/models/../keys", "/%6dodels"} {
		expect.Contains(t, get("https://api.test"+path), "403 sandbox denied api.test:443: LOGIN is not for")
	}
	for _, url := range []string{"http://api.test/models", "https://a.test/models"} {
		expect.Contains(t, get(url), "200 "+bearer)
	}
	expect.Contains(t, l.get("https://api.test/models", "Authorization: "+bearer, "Host: a.test"), "403 ")

	oldest.Store(1)
	expect.Contains(t, get("https://api.test/models"), "503 sandbox has renewed")
	expect.Contains(t, get("https://api.test/models"), "TOKEN-1")
	oldest.Store(2)
	expect.Contains(t, get("https://api.test/models"), "401 Bearer ***************|")
}
