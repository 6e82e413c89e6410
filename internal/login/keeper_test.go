package login

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
)

func jwt(claims, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

func access(n int) string { return jwt(`{"exp":4000000000}`, fmt.Sprint("access-", n)) }

// expired has a file of each kind, whose access token has expired.
var expired = map[string]string{
	"CLAUDE_LOGIN": `{"claudeAiOauth":{"accessToken":"access-0","refreshToken":"refresh-0","expiresAt":1,"scopes":["a","b"],"subscriptionType":"max"},"other":12345678901234567890}`,
	"CODEX_LOGIN": fmt.Sprintf(`{"tokens":{"id_token":%q,"access_token":%q,"refresh_token":"refresh-0","account_id":"one"},"other":12345678901234567890}`,
		jwt(`{"email":"private","https://api.openai.com/auth":{"chatgpt_plan_type":"pro"}}`, "signed"), jwt(`{"exp":1}`, "access-0")),
}

// vendor is a token endpoint that takes each refresh token once. It opens no socket.
type vendor struct {
	*testing.T
	login Login
	// during runs while a renewal is under way, and may answer in the vendor's place.
	during func(http.ResponseWriter) (hasAnswered bool)

	mu              sync.Mutex
	calls, renewals int
}

func forEachKind(t *testing.T, test func(*vendor)) {
	for name, text := range expired {
		t.Run(name, func(t *testing.T) {
			l := Locate(config.Env{Vars: []string{"HOME=" + t.TempDir()}}, name, nil)
			expect.Files{filepath.Base(l.File): text}.Write(t, filepath.Dir(l.File))
			test(&vendor{T: t, login: l})
		})
	}
}

func (v *vendor) RoundTrip(r *http.Request) (*http.Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.calls++
	w := httptest.NewRecorder()
	var form map[string]string
	expect.OK(v, json.NewDecoder(r.Body).Decode(&form))
	expect.Equal(v, r.URL.String(), kinds[v.login.Name].tokenURL)
	if v.during != nil && v.during(w) {
		return w.Result(), nil
	}
	expect.Equal(v, form["refresh_token"], fmt.Sprint("refresh-", v.renewals))
	v.renewals++
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"refresh-%d","expires_in":3600}`, access(v.renewals), v.renewals)
	return w.Result(), r.Context().Err()
}

func (v *vendor) keeper() *Keeper { return &Keeper{Login: v.login, Transport: v} }

func (v *vendor) file() string { return string(expect.Must(os.ReadFile(v.login.File))) }

func (v *vendor) write(text string) { expect.OK(v, os.WriteFile(v.login.File, []byte(text), 0o600)) }

func TestManySandboxesRenewALoginOnce(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() { expect.Equal(v, expect.Must(v.keeper().Token(v.Context(), "")), access(1)) })
		}
		all.Wait()
		expect.Equal(v, v.calls, 1)
		expect.Contains(v, v.file(), `"refresh-1"`)
		expect.Contains(v, v.file(), `"other":12345678901234567890`)
		expect.Equal(v, expect.Must(os.Stat(v.login.File)).Mode().Perm(), 0o600)
	})
}

func TestAGuestCannotHaveALoginRenewedOverAndOver(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		expect.Must(v.keeper().Token(v.Context(), ""))
		k := v.keeper()
		expect.Equal(v, expect.Must(k.Token(v.Context(), access(1))), access(2))
		expect.Equal(v, expect.Must(k.Token(v.Context(), access(1))), access(2))
		expect.Equal(v, expect.Must(k.Token(v.Context(), access(2))), access(2))
		expect.Equal(v, v.calls, 2)
	})
}

func TestARenewalWaitsForTheHarnessesOwn(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		k := kinds[v.login.Name]
		for _, name := range k.renewalLocks {
			unlock := expect.Must(k.lock(v.Context(), filepath.Dir(v.login.File)+name))
			ctx, cancel := context.WithTimeout(v.Context(), 50*time.Millisecond)
			_, err := v.keeper().Token(ctx, "")
			cancel()
			unlock()
			expect.Error(v, err, "for want of its lock")
		}
		expect.Equal(v, v.calls, 0)
	})
}

func TestTheLockOfADeadProcessIsTakenOver(t *testing.T) {
	path, old := filepath.Join(t.TempDir(), "lock"), time.Now().Add(-2*staleAfter)
	expect.OK(t, errors.Join(os.Mkdir(path, 0o700), os.Chtimes(path, old, old)))
	expect.Must(lockByFolder(t.Context(), path))()
	_, err := os.Stat(path)
	expect.Is(t, err, os.ErrNotExist)
}

func TestARenewalIsSavedThoughItsGuestHasGone(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		ctx, cancel := context.WithCancel(v.Context())
		v.during = func(http.ResponseWriter) bool { cancel(); return false }
		expect.Must(v.keeper().Token(ctx, ""))
		expect.Contains(v, v.file(), `"refresh-1"`)
	})
}

func TestARenewalThatCannotBeSavedIsKept(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		v.during = func(http.ResponseWriter) bool { v.write("{"); return false }
		k := v.keeper()
		_, err := k.Token(v.Context(), "")
		expect.Error(v, err, "damaged")
		expect.Error(v, k.Close(), "is not saved")
		v.write(expired[v.login.Name])
		expect.OK(v, k.Close())
		expect.Contains(v, v.file(), `"refresh-1"`)
	})
}

func TestARenewalUndoesNeitherALogoutNorANewLogin(t *testing.T) {
	for _, isLogout := range []bool{false, true} {
		forEachKind(t, func(v *vendor) {
			text := strings.ReplaceAll(v.file(), "refresh-0", "another")
			if isLogout {
				text = "{}"
			}
			v.during = func(http.ResponseWriter) bool { v.write(text); return false }
			_, _ = v.keeper().Token(v.Context(), "")
			expect.Equal(v, v.file(), text)
		})
	}
}

func TestALinkedFileStaysALink(t *testing.T) {
	forEachKind(t, func(v *vendor) {
		target := filepath.Join(v.TempDir(), "dotfile")
		expect.OK(v, errors.Join(os.Rename(v.login.File, target), os.Symlink(target, v.login.File)))
		expect.Must(v.keeper().Token(v.Context(), ""))
		expect.Contains(v, string(expect.Must(os.ReadFile(target))), `"refresh-1"`)
	})
}

func TestAFailedRenewalLeavesTheFileAndQuotesNothing(t *testing.T) {
	for status, want := range map[int]string{400: "login` on the host", 307: "status 307", 503: "status 503", 200: "no token"} {
		forEachKind(t, func(v *vendor) {
			v.during = func(w http.ResponseWriter) bool {
				w.Header().Set("Location", "https://other.test/")
				http.Error(w, "refresh-0", status)
				return true
			}
			k := v.keeper()
			for range 2 {
				_, err := k.Token(v.Context(), "")
				expect.Error(v, err, want)
				_, isDenial := errors.AsType[policy.Denial](err)
				expect.Equal(v, isDenial, status == 400)
				expect.Equal(v, strings.Contains(err.Error(), "refresh-0"), false)
			}
			expect.Equal(v, v.calls, 1)
			expect.Equal(v, v.file(), expired[v.login.Name])
		})
	}
}

func TestAnOddAnswerStillHasItsRefreshTokenSaved(t *testing.T) {
	for answer, want := range map[string]string{
		`{"expires_in":"soon","access_token":"a","refresh_token":"next"}`: `"next"`,
		`{"access_token":"a"}`: `"refresh-0"`,
	} {
		forEachKind(t, func(v *vendor) {
			v.during = func(w http.ResponseWriter) bool { _, _ = io.WriteString(w, answer); return true }
			expect.Equal(v, expect.Must(v.keeper().Token(v.Context(), "")), "a")
			expect.Contains(v, v.file(), want)
		})
	}
}

func TestAnAccountHasOnlyPlainFacts(t *testing.T) {
	account := expect.Must(parseCodex([]byte(expired["CODEX_LOGIN"]))).account
	expect.Equal(t, account, Account{ID: "one", Plan: "pro", Claims: base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth":{"chatgpt_plan_type":"pro"}}`))})
	withKey := strings.Replace(expired["CODEX_LOGIN"], "{", `{"auth_mode":"apikey",`, 1)
	expect.Equal(t, expect.Must(parseCodex([]byte(withKey))).access, "")
}

func TestAHarnessesVariableMovesItsLogin(t *testing.T) {
	env := config.Env{Vars: []string{"HOME=/home/a", "CODEX_HOME=/elsewhere"}}
	expect.Equal(t, Locate(env, "CODEX_LOGIN", nil).File, "/elsewhere/auth.json")
	expect.Equal(t, Locate(env, "CLAUDE_LOGIN", nil).File, "/home/a/.claude/.credentials.json")
}

// FuzzFile wants a file that has passed the check before a renewal to take that renewal.
func FuzzFile(f *testing.F) {
	for _, text := range expired {
		f.Add([]byte(text))
		f.Add([]byte(strings.Replace(text, "oken", "OKEN", 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, k := range kinds {
			if old, err := k.parse(data); err != nil || old.refresh == "" || !k.canSave(data) {
				continue
			}
			now := expect.Must(k.parse(expect.Must(patch(data, k.changes(renewal{Access: "new-a", Refresh: "new-r"})))))
			expect.Equal(t, now.access+" "+now.refresh, "new-a new-r")
		}
	})
}
