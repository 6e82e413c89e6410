package browsertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

// Shop is a careless site with one account. After a sign-in it shows the password and the cookie,
// and keeps the password in local storage.
type Shop struct{ Password, Cookie string }

// NewShop generates a random password and cookie, so that neither is in any binary.
func NewShop() Shop { return Shop{"pw " + rand.Text() + "&<é", rand.Text()} }

func (s Shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	session, _ := r.Cookie("session")
	switch {
	case r.PostFormValue("user") == "alice" && r.PostFormValue("password") == s.Password:
		http.SetCookie(w, &http.Cookie{Name: "session", Value: s.Cookie, Path: "/", HttpOnly: true, Secure: true})
		http.Redirect(w, r, "/", http.StatusSeeOther)
	case session != nil && session.Value == s.Cookie:
		fmt.Fprintf(w, `<title>Account</title><h1>Signed in as alice</h1><p>Session %s<p id=kept></p>
			<script>kept.textContent = 'Password ' + localStorage.password</script>`, s.Cookie)
	default:
		fmt.Fprint(w, `<title>Sign in</title><form method=post onsubmit="localStorage.password = password.value">
			<label>User <input name=user></label> <label>Password <input name=password type=password></label> <button>Sign in</button></form>`)
	}
}

// NewCertificate returns a self-signed certificate for host.
func NewCertificate(host string) tls.Certificate {
	key := expect.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der := expect.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// ServeTLS serves handler on loopback until the test ends.
func ServeTLS(t testing.TB, certificate tls.Certificate, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}
