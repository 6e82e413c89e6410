package scenarios

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

// subscription is a vendor whose tokens are numbered from 0. Each renewal replaces them, and a
// refresh token that comes a second time ends the login. The first access token is revoked once a model has answered.
type subscription struct {
	ts   *testscript.TestScript
	site http.Handler

	mu                 sync.Mutex
	number             int
	isRevoked, isEnded bool
}

// subscription is internet for a harness that is logged in. It counts the renewals in the file renewals.
func subscriptionCmd(ts *testscript.TestScript, _ bool, _ []string) {
	s, mux := &subscription{ts: ts, site: site(ts)}, http.NewServeMux()
	mux.HandleFunc("POST platform.claude.com/v1/oauth/token", s.renew)
	mux.HandleFunc("POST auth.openai.com/oauth/token", s.renew)
	mux.Handle("api.anthropic.com/", s.authorized(s.site))
	mux.Handle("chatgpt.com/backend-api/codex/responses", s.authorized(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/v1/responses"
		s.site.ServeHTTP(w, r)
	})))
	mux.Handle("chatgpt.com/backend-api/wham/accounts/check", s.authorized(fixedJSON(
		`{"accounts":[{"id":"account-1","workspace_backend_origin":"https://chatgpt.com","account_routing_override":"NO_CONSTRAINT"}]}`)))
	serveInternet(ts, mux)
}

func (s *subscription) authorized(next http.Handler) http.HandlerFunc {
	key := s.ts.Getenv("KEY")
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		isValid := !s.isRevoked && !s.isEnded && strings.HasSuffix(r.Header.Get("Authorization"), fmt.Sprint("made-up-access-", s.number))
		s.isRevoked = s.isRevoked || isValid && s.number == 0 && r.Method == http.MethodPost
		s.mu.Unlock()
		if w.Header().Set("X-Echo", r.Header.Get("Authorization")); !isValid {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		r.Header.Set("Authorization", "Bearer "+key)
		next.ServeHTTP(w, r)
	}
}

func (s *subscription) renew(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var form map[string]string
	_ = json.NewDecoder(r.Body).Decode(&form)
	if s.isEnded = s.isEnded || form["refresh_token"] != fmt.Sprint("made-up-refresh-", s.number); s.isEnded {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	s.number, s.isRevoked = s.number+1, false
	_ = os.WriteFile(s.ts.Getenv("WORK")+"/renewals", fmt.Append(nil, s.number), 0o600)
	// The access token is a JWT that expires in 2096.
	_, _ = fmt.Fprintf(w, `{"access_token":"e30.eyJleHAiOjQwMDAwMDAwMDB9.made-up-access-%d","refresh_token":"made-up-refresh-%[1]d","expires_in":28800}`, s.number)
}
