package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/oci/ocitest"
)

func quiet(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }

func layerOf(file string, options ...tarball.LayerOption) v1.Layer {
	return ocitest.Layer([]ocitest.Entry{ocitest.File(file, "its text")}, options...)
}

func imageOf(file string) v1.Image { return ocitest.Image(nil, layerOf(file)) }

// read returns the name of the file in each layer.
func read(t *testing.T, ref Ref, downloads string) (string, error) {
	image, err := ref.Open(t.Context(), nil)
	if err != nil {
		return "", err
	}
	var names []string
	err = image.ReadLayers(t.Context(), downloads, quiet, func(r io.Reader) error {
		header, err := tar.NewReader(r).Next()
		if err == nil {
			names = append(names, header.Name)
		}
		return err
	})
	return strings.Join(names, " "), err
}

func wantFiles(t *testing.T, ref Ref, want string) {
	t.Helper()
	got, err := read(t, ref, t.TempDir())
	expect.OK(t, err)
	expect.Equal(t, got, want)
}

func wantError(t *testing.T, ref Ref, cause, next string) {
	t.Helper()
	_, err := read(t, ref, t.TempDir())
	expect.Error(t, err, cause)
	expect.Contains(t, hint.Of(err), next)
}

func newRegistry(t *testing.T) *ocitest.Registry {
	ocitest.HideLogins(t)
	return ocitest.NewRegistry(t)
}

func platforms() v1.ImageIndex {
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageOf("theirs"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}}},
		mutate.IndexAddendum{Add: imageOf("ours"), Descriptor: v1.Descriptor{Platform: &platform}})
}

func TestSpelling(t *testing.T) {
	for ref, path := range map[Ref]string{
		"ubuntu": "", "team/app:1": "", "localhost:5000/app": "", "app:v1.tar": "",
		"./app": "./app", "../app:v1": "../app", "/a/b:team/app:1": "/a/b", "~/app": "~/app", "app.tar:app:1": "app.tar", ".": ".",
	} {
		expect.Equal(t, ref.Path(), path)
		expect.OK(t, ref.Check())
	}
	expect.Error(t, Ref("Two Words").Check(), "not a reference")
	expect.Error(t, Ref("./app").CheckRemote(), "not a reference")
	expect.Equal(t, Ref("ubuntu").Canonical(), Ref("library/ubuntu:latest").Canonical())
	expect.Equal(t, Ref("./a:b:c").Resolve(func(path string) string { return filepath.Join("/in", path) }), "/in/a:b:c")
}

func TestARegistry(t *testing.T) {
	r := newRegistry(t)
	ref := Ref(r.Put("app:1", ocitest.Image([]string{"A=b"}, layerOf("gzip"), layerOf("zstd", tarball.WithCompression(compression.ZStd)))))
	wantFiles(t, ref, "gzip zstd")
	expect.Equal(t, expect.Must(ref.Open(t.Context(), nil)).Env, []string{"A=b"})
	wantFiles(t, Ref(r.Put("app:all", platforms())), "ours")
	wantError(t, ref+"0", "404 Not Found", "the tag")

	config := expect.Must(imageOf("x").ConfigFile())
	config.Architecture = "s390x"
	wantError(t, Ref(r.Put("app:other", expect.Must(mutate.ConfigFile(imageOf("x"), config)))), "it is for linux/s390x", "use an image for linux/")
	foreign := expect.Must(mutate.Append(imageOf("x"), mutate.Addendum{Layer: layerOf("y"), URLs: []string{"http://" + r.Host + "/elsewhere"}}))
	wantError(t, Ref(r.Put("app:foreign", foreign)), "outside the registry", "")
}

func TestBlobsAreCheckedRetriedAndShared(t *testing.T) {
	r, layer, downloads := newRegistry(t), layerOf("base"), t.TempDir()
	ref := Ref(r.Put("app:1", ocitest.Image(nil, layer)))
	var requests, lies atomic.Int32
	r.Intercept = func(w http.ResponseWriter, req *http.Request) bool {
		if !strings.HasSuffix(req.URL.Path, expect.Must(layer.Digest()).Hex) || requests.Add(1) > lies.Load() {
			return false
		}
		_, _ = w.Write(make([]byte, expect.Must(layer.Size())))
		return true
	}
	lies.Store(attempts + 1)
	_, err := read(t, ref, downloads)
	expect.Error(t, err, "checksum")
	expect.Equal(t, expect.Tree(t, downloads), expect.Files{})
	for range 2 {
		expect.Equal(t, expect.Must(read(t, ref, downloads)), "base")
		expect.Equal(t, requests.Load(), attempts+2)
	}
}

func TestACredentialHelper(t *testing.T) {
	dir, r := ocitest.HideLogins(t), ocitest.NewRegistry(t)
	ref := Ref(r.Put("app:1", imageOf("private")))
	r.Intercept = func(w http.ResponseWriter, req *http.Request) bool {
		if user, password, _ := req.BasicAuth(); user == "me" && password == "made-up" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	wantError(t, ref, "401 Unauthorized", "docker login "+r.Host)

	expect.Files{"config.json": fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, r.Host)}.Write(t, dir)
	helper := "#!/bin/sh\nread -r host\necho '{\"Username\": \"me\", \"Secret\": \"made-up\"}'\n"
	expect.OK(t, os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte(helper), 0o755))
	t.Setenv("PATH", dir)
	wantFiles(t, ref, "private")
}

// recorder sends nothing.
type recorder struct{ urls []string }

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.urls = append(r.urls, req.URL.String())
	return nil, io.EOF
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	var sent recorder
	allowed := []string{"http://127.0.0.1:5000", "http://localhost", "http://[::1]", "https://192.168.0.1"}
	for _, url := range append([]string{"http://192.168.0.1", "http://registry.local", "http://localhost.example"}, allowed...) {
		_, _ = httpsOnly{&sent}.RoundTrip(expect.Must(http.NewRequest(http.MethodGet, url, nil))) //nolint:bodyclose // there is no response
	}
	expect.Equal(t, sent.urls, allowed)
}

func TestALayout(t *testing.T) {
	dir := t.TempDir()
	ref, path := Ref(dir), expect.Must(layout.Write(dir, empty.Index))
	expect.OK(t, path.AppendIndex(platforms(), layout.WithAnnotations(map[string]string{tagAnnotation: "one"})))
	wantFiles(t, ref, "ours")
	stamp := ref.Stamp()

	expect.OK(t, path.AppendImage(imageOf("second"), layout.WithAnnotations(map[string]string{tagAnnotation: "two"})))
	expect.Equal(t, ref.Stamp() == stamp, false)
	wantFiles(t, ref+":one", "ours")
	wantFiles(t, ref+":two", "second")
	wantError(t, ref, "several images", "one two")
	wantError(t, ref+":three", `no image tagged "three"`, "one two")
	wantError(t, Ref(t.TempDir()), "index.json", "OCI layout")

	other := expect.Must(io.ReadAll(expect.Must(layerOf("swapped").Compressed())))
	expect.OK(t, os.WriteFile(filepath.Join(dir, "blobs/sha256", expect.Must(layerOf("second").Digest()).Hex), other, 0o644))
	wantError(t, ref+":two", "layer 1: its content is not sha256:", "")
}

func TestAnArchive(t *testing.T) {
	dir, tag := t.TempDir(), func(text string) name.Tag { return expect.Must(name.NewTag(text)) }
	ref := Ref(filepath.Join(dir, "two.tar"))
	expect.OK(t, tarball.MultiWriteToFile(ref.Path(), map[name.Tag]v1.Image{tag("app:1"): imageOf("first"), tag("db:latest"): imageOf("second")}))
	wantFiles(t, ref+":app:1", "first")
	wantFiles(t, ref+":db", "second")
	wantError(t, ref, "several images", "app:1")

	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	expect.OK(t, tarball.Write(tag("app:1"), imageOf("only"), w))
	expect.OK(t, w.Close())
	expect.Files{"one.tar.gz": compressed.String(), "junk.tar": "junk"}.Write(t, dir)
	wantFiles(t, Ref(dir+"/one.tar.gz"), "only")
	wantError(t, Ref(dir+"/junk.tar"), "junk.tar", "docker save")
	wantError(t, Ref(dir+"/missing.tar"), "no such file", "docker save")
}

func TestABundle(t *testing.T) {
	r, dir := newRegistry(t), expect.Files{"a": "first", "b": "second"}.Write(t, t.TempDir())
	bundle := Bundle{Files: map[string]string{"x/a": dir + "/a", "y/b": dir + "/b"}, Notes: map[string]string{"note": "kept"}}
	pushed := expect.Must(Ref(r.Host+"/team:1").Push(t.Context(), nil, bundle, t.TempDir(), quiet))
	image := expect.Must(pushed.Open(t.Context(), nil))
	expect.Equal(t, string(pushed), r.Host+"/team@"+image.Digest)
	expect.Equal(t, []any{image.IsBundle(), image.Note("note")}, []any{true, "kept"})

	got, downloads := expect.Files{}, t.TempDir()
	expect.OK(t, image.ReadFiles(t.Context(), downloads, quiet, func(name string) bool { return name != "x/a" }, func(name string, content io.Reader) error {
		got[name] = string(expect.Must(io.ReadAll(content)))
		return nil
	}))
	expect.Equal(t, got, expect.Files{"y/b": "second"})
	expect.Equal(t, len(expect.Tree(t, downloads)), 1)

	wantError(t, Ref(r.Put("team:2", mutate.ConfigMediaType(imageOf("x"), bundleFamily+"v2+json"))), "a newer sandbox", "upgrade")
}
