// Package ocitest makes container images, and a registry on loopback, for tests.
package ocitest

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandbox/sandbox/internal/expect"
)

// Entry is a file of a layer.
type Entry struct {
	tar.Header
	Text string
}

// File returns an entry that root owns and anyone may read.
func File(name, text string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, text}
}

// Layer returns a compressed tar of entries.
func Layer(entries []Entry, options ...tarball.LayerOption) v1.Layer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		e.Size = int64(len(e.Text))
		expect.Must(0, w.WriteHeader(&e.Header))
		expect.Must(io.WriteString(w, e.Text))
	}
	expect.Must(0, w.Close())
	return expect.Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }, options...))
}

// Image returns an image for this platform.
func Image(env []string, layers ...v1.Layer) v1.Image {
	config := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"}}
	return expect.Must(mutate.AppendLayers(expect.Must(mutate.ConfigFile(empty.Image, config)), layers...))
}

// Feature returns a devcontainer's Feature as it is published, with one plain tar.
func Feature(entries ...Entry) v1.Image {
	archive := expect.Must(io.ReadAll(expect.Must(Layer(entries).Uncompressed())))
	artifact := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), "application/vnd.devcontainers")
	return expect.Must(mutate.AppendLayers(artifact, static.NewLayer(archive, "application/vnd.devcontainers.layer.v1+tar")))
}

// Registry is an in-memory registry.
type Registry struct {
	Host string
	// Intercept, if set, sees each request first, and reports whether it has answered.
	Intercept func(http.ResponseWriter, *http.Request) bool
}

// NewRegistry starts a registry that lasts as long as the test.
func NewRegistry(t testing.TB) *Registry {
	r, store := &Registry{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.Intercept == nil || !r.Intercept(w, req) {
			store.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Put pushes an image or an index as REPOSITORY:TAG, and returns its reference.
func (r *Registry) Put(tag string, image remote.Taggable) string {
	ref := r.Host + "/" + tag
	expect.Must(0, remote.Push(expect.Must(name.ParseReference(ref)), image))
	return ref
}

// HideLogins hides the credentials of whoever runs the test, and returns the directory of the
// config.json that the test sees instead.
func HideLogins(t *testing.T) string {
	dir := t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, dir)
	}
	return dir
}
