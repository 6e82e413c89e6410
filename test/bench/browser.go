package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/policy"
)

// browser compares the leases of two sandboxes. Those of one that came up with
// --cold boot a kernel and start Chromium. Both load an identity.
func (b *bench) browser(context.Context) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		fmt.Fprint(w, "<html><h1>Hello</h1>")
	}))
	defer site.Close()
	host := fmt.Sprint(policy.HostName, ":", site.Listener.Addr().(*net.TCPAddr).Port)
	b.env = append(b.env, "SANDBOX_KEYRING=off")
	b.ok(os.WriteFile(filepath.Join(b.dir, config.UserFileName), fmt.Appendf(nil, "[browser]\nallow = [%q]\nwrite = ['bench']\n", host), 0o600))
	b.sandbox("up", "warm")
	b.sandbox("up", "cold", "--cold")

	// lease returns how long acquire takes, and leaves in toPage how long it is until a page has been read.
	lease := func(name string, toPage *time.Duration, flags ...string) measure {
		tool := func(args ...string) time.Duration {
			return b.sandbox(append([]string{"exec", name, "--", "tools", "browser"}, args...)...)
		}
		return func() time.Duration {
			took := tool(append([]string{"acquire", "--identity", "bench"}, flags...)...)
			*toPage = took + tool("navigate", "http://"+host)
			tool("release")
			return took
		}
	}
	var toPage time.Duration
	lease("warm", &toPage, "--write")()
	last := func() time.Duration { return toPage }
	took := medians(3, lease("warm", &toPage), last, lease("cold", &toPage), last)
	b.ratio("`tools browser acquire`", took[0], "without a template", took[2], 0.2)
	b.row("`acquire`, and a first page", round(took[1]), "without a template: "+round(took[3]), fmt.Sprintf("%.2f", float64(took[1])/float64(took[3])), "", true)
}
