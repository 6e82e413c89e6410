package scenarios

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
	"github.com/sandbox/sandbox/internal/images/oci/ocitest"
)

// debian-mirror lets the script download packages, as the host would.
func debianMirrorCmd(ts *testscript.TestScript, _ bool, _ []string) {
	main, _, err := debian.Sources(os.DirFS("/"), os.Getenv)
	ts.Check(err)
	ts.Setenv(debian.MirrorVariable, main.Mirrors[0])
	for _, variable := range []string{debian.SecurityMirrorVariable, "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		ts.Setenv(variable, os.Getenv(variable))
	}
}

// registry [-busybox] serves one at $REGISTRY. With -busybox it has the image
// busybox:1, and bare.tar is one that has nothing but that program.
func registryCmd(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		registry := ocitest.NewRegistry(t)
		ts.Setenv("REGISTRY", registry.Host)
		if len(args) == 0 {
			return
		}
		program := busybox(ts)
		bare := ocitest.Image(nil, ocitest.Layer([]ocitest.Entry{program}))
		ts.Check(tarball.WriteToFile(ts.MkAbs("bare.tar"), expect.Must(name.NewTag("bare")), bare))

		base := []ocitest.Entry{
			program, {Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin", Linkname: "usr/bin"}},
			ocitest.File("workspace/stale", ""),
			ocitest.File("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"),
			ocitest.File("etc/profile", "PATH=/bin\nfor f in /etc/profile.d/*.sh; do . $f; done\n"),
			ocitest.File("etc/apk/repositories", "https://apk.test/v3/main\n"),
			ocitest.File("opt/gone", ""), ocitest.File("opt/opaque/old", ""),
		}
		for applet := range strings.FieldsSeq("sh cat echo id ls mkdir rm stat touch") {
			base = append(base, ocitest.Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: "bin/" + applet, Linkname: "bin/busybox"}})
		}
		// cap_net_raw, permitted and effective.
		capable := map[string]string{"SCHILY.xattr.security.capability": "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)}
		top := []ocitest.Entry{
			ocitest.File("opt/.wh.gone", ""), ocitest.File("opt/opaque/new", ""), ocitest.File("opt/opaque/.wh..wh..opq", ""),
			{Header: tar.Header{Typeflag: tar.TypeReg, Name: "opt/owned", Mode: 0o6750, Uid: 70000, Gid: 5}},
			{Header: tar.Header{Typeflag: tar.TypeReg, Name: "opt/bin/grep", Mode: 0o755, PAXRecords: capable}, Text: program.Text},
		}
		config := v1.Config{Env: []string{"PATH=/opt/bin:/bin", "GREETING=two words", "HOME=/root"}, User: "0:5", WorkingDir: "/opt/opaque"}
		registry.Put("busybox:1", expect.Must(mutate.Config(ocitest.Image(nil, ocitest.Layer(base), ocitest.Layer(top)), config)))
		putDevcontainer(registry, base)
	}
}

// putDevcontainer adds the image dev:1, whose label names a user with the ID 1234, and the Feature features/greet:1.
func putDevcontainer(registry *ocitest.Registry, base []ocitest.Entry) {
	account := []ocitest.Entry{
		ocitest.File("etc/passwd", "root:x:0:0::/root:/bin/sh\ndev:x:1234:1234::/home/dev:/bin/sh\n"),
		ocitest.File("etc/group", "root:x:0:\ndev:x:1234:\ntools:x:77:dev\n"),
		{Header: tar.Header{Typeflag: tar.TypeReg, Name: "home/dev/.profile", Mode: 0o600, Uid: 1234}, Text: "export OF_PROFILE=yes\n"},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "opt/theirs", Mode: 0o700, Uid: 1234}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}},
	}
	const label = `[{"remoteUser": "dev", "onCreateCommand": "echo label >>~/ran", "containerEnv": {"STOLEN": "${localEnv:OF_HOST}"}, "mounts": ["type=volume,target=/v"]}]`
	config := v1.Config{Env: []string{"PATH=/bin", "OF_IMAGE=image"}, Labels: map[string]string{"devcontainer.metadata": label}}
	registry.Put("dev:1", expect.Must(mutate.Config(ocitest.Image(nil, ocitest.Layer(base), ocitest.Layer(account)), config)))
	registry.Put("features/greet:1", ocitest.Feature(
		ocitest.File("./devcontainer-feature.json", `{"id": "greet", "options": {"word": {"default": "hello"}, "mark": {"default": "!"}},
			"containerEnv": {"PATH": "/opt/greet:${PATH}"}, "entrypoint": "/opt/greet/greet >/run/greeted"}`),
		ocitest.File("./install.sh", "#!/bin/sh\nmkdir -p /opt/greet; echo \"echo $WORD $_REMOTE_USER$MARK\" >/opt/greet/greet; chmod +x /opt/greet/greet\n"),
	))
}

// fetchPackages downloads those of Debian's packages that choose returns.
func fetchPackages(ts *testscript.TestScript, choose func(*debian.Index) []debian.Package) (files []string) {
	ctx := context.Background()
	hold := expect.Must(bench.Cache.Hold(ctx))
	ts.Defer(func() { _ = hold.Close() })
	main, _, err := debian.Sources(os.DirFS("/"), os.Getenv)
	ts.Check(err)
	archive := debian.Archive{Keyring: debian.Keyring, Downloads: download.Client{Dir: bench.Cache.Downloads()}}
	release, err := archive.Release(ctx, main)
	ts.Check(err)
	index, err := archive.Index(ctx, release)
	ts.Check(err)
	for _, p := range choose(index) {
		file, err := archive.Fetch(ctx, p, func(int64) {})
		ts.Check(err)
		files = append(files, file)
	}
	return files
}

// busybox returns the program of Debian's busybox-static.
func busybox(ts *testscript.TestScript) (program ocitest.Entry) {
	file := fetchPackages(ts, func(index *debian.Index) []debian.Package {
		return []debian.Package{expect.Must(index.Package("busybox-static"))}
	})[0]
	ts.Check(debian.Walk(file, func(header *tar.Header, content io.Reader) error {
		if header.Name == "/usr/bin/busybox" {
			program = ocitest.Entry{Header: *header, Text: string(expect.Must(io.ReadAll(content)))}
		}
		return nil
	}))
	return program
}
