package scenarios

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/oci/ocitest"
)

// docker-hub makes a registry on loopback the host's mirror of Docker's own, with busybox:1 and postgres:17.
// It also serves a registry at the port in $PRIVATE, with team/app:1, for which the host has a login with the password $KEY.
func dockerHubCmd(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, _ []string) {
		base := []ocitest.Entry{
			busybox(ts), link("bin", "usr/bin"), link("lib", "usr/lib"), link("lib64", "usr/lib64"),
			{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}},
			ocitest.File("etc/passwd", "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/data:/bin/sh\n"),
			ocitest.File("etc/group", "root:x:0:\npostgres:x:999:\n"),
		}
		for applet := range strings.FieldsSeq("sh cat echo grep httpd ls mkdir sleep") {
			base = append(base, link("usr/bin/"+applet, "busybox"))
		}
		small := ocitest.Image([]string{"PATH=/bin"}, ocitest.Layer(base))
		hub, private := ocitest.NewRegistry(t), ocitest.NewRegistry(t)
		hub.Put("library/busybox:1", small)
		hub.Put("library/postgres:17", withPostgres(ts, small))
		private.Put("team/app:1", small)
		key := ts.Getenv("KEY")
		private.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if _, password, _ := r.BasicAuth(); password == key {
				return false
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return true
		}
		ts.Setenv("PRIVATE", strings.TrimPrefix(private.Host, "127.0.0.1:"))
		for name, text := range map[string]string{
			".config/docker/daemon.json": fmt.Sprintf(`{"registry-mirrors": ["http://%s"]}`, hub.Host),
			".docker/config.json":        fmt.Sprintf(`{"auths": {"localhost:%s": {"username": "me", "password": %q}}}`, ts.Getenv("PRIVATE"), key),
		} {
			name = path.Join(ts.Getenv("HOME"), name)
			ts.Check(os.MkdirAll(path.Dir(name), 0o700))
			ts.Check(os.WriteFile(name, []byte(text), 0o600))
		}
	}
}

func link(name, target string) ocitest.Entry {
	return ocitest.Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// withPostgres adds Debian's PostgreSQL and curl, without what they never load.
func withPostgres(ts *testscript.TestScript, base v1.Image) v1.Image {
	needed := regexp.MustCompile(`^(postgresql-(client-)?17|curl|zlib1g|lib.*)$`)
	spared := regexp.MustCompile(`^lib(llvm|z3|perl|db5|json|file|apt|c-l10n)`)
	kept := regexp.MustCompile(`^/usr/(lib64/|bin/curl|lib/[^/]*-linux-gnu/[^/]*$|lib/ld-|(lib|share)/postgresql/17/)`)
	const programs, start = "/usr/lib/postgresql/17/bin", `#!/bin/sh -e
[ -e /data/PG_VERSION ] || { initdb --no-sync --auth=trust --no-locale; echo 'host all all all trust' >>/data/pg_hba.conf; }
exec postgres -h '*' -k /tmp
`
	entries := []ocitest.Entry{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "data", Mode: 0o700, Uid: 999, Gid: 999}},
		{Header: tar.Header{Typeflag: tar.TypeReg, Name: "start", Mode: 0o755}, Text: start},
	}
	for _, file := range fetchPackages(ts, func(index *debian.Index) []debian.Package {
		return slices.DeleteFunc(expect.Must(index.Resolve("postgresql-17", "curl")), func(p debian.Package) bool {
			return !needed.MatchString(p.Name) || spared.MatchString(p.Name)
		})
	}) {
		ts.Check(debian.Walk(file, func(header *tar.Header, content io.Reader) error {
			if header.Typeflag != tar.TypeDir && kept.MatchString(header.Name) && !strings.Contains(header.Name, "/man/") {
				entries = append(entries, ocitest.Entry{Header: *header, Text: string(expect.Must(io.ReadAll(content)))})
			}
			return nil
		}))
	}
	image := expect.Must(mutate.AppendLayers(base, ocitest.Layer(entries, tarball.WithCompressionLevel(gzip.NoCompression))))
	return expect.Must(mutate.Config(image, v1.Config{
		Env: []string{"PATH=/bin:" + programs, "PGDATA=/data", "PGTZ=UTC0"}, User: "postgres", Cmd: []string{"/start"}, StopSignal: "SIGINT",
	}))
}
