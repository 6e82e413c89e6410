// Package browsertest has a site to sign in to, and runs the host's Chromium so
// that it can reach nothing else.
package browsertest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/unixsock"
)

// Web serves every name under .test on loopback, by https and by http.
type Web struct{ flags []string }

// NewWeb returns a Web on which a name under .untrusted has a bad certificate.
func NewWeb(t testing.TB, handler http.Handler) Web {
	t.Helper()
	memorytest.Need(t, "chromium")
	secure, plain := httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	untrusted := ServeTLS(t, NewCertificate("other"), handler)
	t.Cleanup(secure.Close)
	t.Cleanup(plain.Close)
	key := sha256.Sum256(secure.Certificate().RawSubjectPublicKeyInfo)
	return Web{[]string{
		fmt.Sprintf("--host-resolver-rules=MAP *.test:80 %s, MAP *.test %s, MAP *.untrusted %s, MAP * ~NOTFOUND",
			plain.Listener.Addr(), secure.Listener.Addr(), untrusted.Listener.Addr()),
		"--ignore-certificate-errors-spki-list=" + base64.StdEncoding.EncodeToString(key[:]),
	}}
}

// Loopback returns a Web that has only the servers on 127.0.0.1.
func Loopback(t testing.TB) Web {
	t.Helper()
	memorytest.Need(t, "chromium")
	return Web{[]string{"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"}}
}

// Process is a running Chromium, which reads and writes as its DevTools pipe. Close ends it.
type Process struct {
	net.Conn
	end func()
}

// Close implements io.Closer.
func (p Process) Close() error {
	p.end()
	return p.Conn.Close()
}

// Start runs a Chromium that can reach only w, until the test ends.
func (w Web) Start(t testing.TB) Process {
	t.Helper()
	// Chromium needs a short path for its socket.
	home := expect.Must(os.MkdirTemp("", "chromium")) //nolint:usetesting // see above
	cmd := exec.Command("chromium", append(chromium.Flags(home+"/profile", true), w.flags...)...)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	ours, theirs, err := unixsock.Pair()
	expect.OK(t, err)
	defer theirs.Close()
	expect.OK(t, syscall.SetNonblock(int(theirs.Fd()), false))
	cmd.Env, cmd.ExtraFiles = []string{"HOME=" + home, "TMPDIR=" + home, "PATH=/usr/bin:/bin"}, []*os.File{theirs, theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	expect.OK(t, cmd.Start())
	p := Process{ours, sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		_ = os.RemoveAll(home)
	})}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// Element returns the number of the element in a page's text whose description begins with
// description, as in `button: Sign in`.
func Element(t testing.TB, text, description string) int {
	t.Helper()
	found := regexp.MustCompile(`\[(\d+) ` + regexp.QuoteMeta(description)).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("there is no %s in:\n%s", description, text)
	}
	return expect.Must(strconv.Atoi(found[1]))
}
