package gateway_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/splice"
)

func tarball(files expect.Files) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for name, text := range files {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Mode: 0o644})
		expect.Must(io.WriteString(w, text))
	}
	_, _ = w.Close(), zipped.Close()
	return out.String()
}

func zipFile(files expect.Files) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, text := range files {
		expect.Must(io.WriteString(expect.Must(w.Create(name)), text))
	}
	_ = w.Close()
	return out.String()
}

// tunnel returns a proxy by which a program of this machine connects as the guest does.
func (l *lab) tunnel() string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server, err := l.Dial(l.Context(), "tcp", r.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func(client net.Conn) { _, _ = splice.Copy(client, server), client.Close() }(client)
			_ = splice.Copy(server, client)
		}
	}))
	l.Cleanup(proxy.Close)
	return proxy.URL
}

// Each mirror has a token in its path, and keeps its files on a host that is not allowed.
func TestRealToolsInstallFromAReadOnlyMirror(t *testing.T) {
	const token = "q7Xk2Lp9Zr4Tw8Vb"
	const base = "https://index.mirror.test/" + token
	crate := tarball(expect.Files{"dep-1.0.0/Cargo.toml": "[package]\nname = 'dep'\nversion = '1.0.0'", "dep-1.0.0/src/lib.rs": ""})
	module := tarball(expect.Files{"package/package.json": `{"name": "dep", "version": "1.0.0"}`})
	stored := map[string]string{
		"/npm/dep/-/dep-1.0.0.tgz":     module,
		"/go/dep.test/m/@v/v1.0.0.zip": zipFile(expect.Files{"dep.test/m@v1.0.0/go.mod": "module dep.test/m\n"}),
		"/dep-1.0-py3-none-any.whl": zipFile(expect.Files{
			"dep.py": "", "dep-1.0.dist-info/RECORD": "", "dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
			"dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),
	}
	pages := map[string]string{
		"/npm/dep": `{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "dep", "version": "1.0.0", "dist": {"tarball": "` + base + `/npm/dep/-/dep-1.0.0.tgz",
			"shasum": "` + fmt.Sprintf("%x", sha1.Sum([]byte(module))) + `"}}}}`,
		"/npm/-/npm/v1/security/advisories/bulk": `{"dep": [{"id": 1, "title": "made-up flaw", "severity": "low", "vulnerable_versions": "*"}]}`,
		"/go/dep.test/m/@v/v1.0.0.info":          `{"Version": "v1.0.0"}`,
		"/go/dep.test/m/@v/v1.0.0.mod":           "module dep.test/m\n",
		"/simple/dep/":                           `<!DOCTYPE html><a href="` + base + `/dep-1.0-py3-none-any.whl">dep-1.0-py3-none-any.whl</a>`,
		"/cargo/config.json":                     `{"dl": "https://crates.mirror.test"}`,
		"/cargo/3/d/dep":                         fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
	}
	l := newLab(t)
	for _, name := range []string{"index.mirror.test", "crates.mirror.test"} {
		l.world.Names[name] = []netip.Addr{netip.MustParseAddr(public)}
	}
	l.web(anyName, func(w http.ResponseWriter, r *http.Request) {
		switch path, hasToken := strings.CutPrefix(r.URL.Path, "/"+token); {
		case r.Method == http.MethodPut:
			t.Errorf("%s was published", path)
		case r.Host == "b.test":
			_, _ = io.WriteString(w, stored[path])
		case r.Host == "crates.mirror.test":
			_, _ = io.WriteString(w, crate)
		case hasToken && stored[path] != "":
			http.Redirect(w, r, "https://b.test"+path, http.StatusFound)
		case hasToken && pages[path] != "":
			_, _ = io.WriteString(w, pages[path])
		default:
			http.NotFound(w, r)
		}
	})
	settings := fmt.Sprintf("GOPROXY=%s/go\nGOSUMDB=off\nnpm_config_registry=%[1]s/npm/\nPIP_INDEX_URL=%[1]s/simple\ncargo_mirror=%[1]s/cargo/", base)
	l.grantMirrors(settings, "allowlist")
	proxy, set := l.tunnel(), mirrors.Parse(settings)

	for tool, script := range map[string]string{
		"npm": `npm install dep; npm audit | grep 'made-up flaw'
			npm publish "--${npm_config_registry#https:}:_authToken=mine" 2>&1 | grep E403`,
		"pnpm":  "pnpm add dep; test -e node_modules/dep/package.json",
		"yarn":  "yarn add dep; test -e node_modules/dep/package.json",
		"go":    "go mod download -modcacherw dep.test/m@v1.0.0",
		"pip3":  "pip3 install --disable-pip-version-check --target lib dep; test -e lib/dep.py",
		"uv":    "uv pip install --no-python-downloads --target lib dep; test -e lib/dep.py",
		"cargo": "cargo fetch; ls .cargo/registry/cache/*/dep-1.0.0.crate",
	} {
		t.Run(tool, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip("it is not installed: see .ci/mirrors")
			}
			dir := expect.Files{
				"ca.pem": l.Gateway.Authority.PEM(), "package.json": `{"name": "project", "version": "1.0.0"}`,
				"Cargo.toml": "[package]\nname = 'project'\n[dependencies]\ndep = '1'", "src/lib.rs": "",
				".cargo/config.toml": set.Files()["/.cargo/config.toml"],
			}.Write(t, t.TempDir())
			cmd := exec.CommandContext(t.Context(), "sh", "-exc", script)
			cmd.Dir, cmd.Env = dir, append(set.Env(), "PATH="+os.Getenv("PATH"), "HOME="+dir, "HTTPS_PROXY="+proxy, "HTTP_PROXY="+proxy,
				"RUSTUP_HOME="+filepath.Join(os.Getenv("HOME"), ".rustup"), "npm_config_update_notifier=false", "npm_config_fetch_retries=0")
			for _, name := range []string{"SSL_CERT_FILE", "npm_config_cafile", "PIP_CERT", "CARGO_HTTP_CAINFO"} {
				cmd.Env = append(cmd.Env, name+"="+filepath.Join(dir, "ca.pem"))
			}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			found, _ := exec.Command("grep", "-rl", token, dir).Output()
			expect.Equal(t, string(found)+fmt.Sprint(strings.Contains(fmt.Sprint(cmd.Env), token)), "false")
		})
	}
}
