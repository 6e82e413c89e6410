package oci_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/oci/ocitest"
)

func TestAFeatureIsCheckedAgainstItsDigest(t *testing.T) {
	ocitest.HideLogins(t)
	registry := ocitest.NewRegistry(t)
	ref := oci.Ref(registry.Put("f/tool:1", ocitest.Feature(ocitest.File("install.sh", "echo genuine"))))
	archive := expect.Must(ref.ReadFeature(t.Context(), nil))
	expect.Contains(t, string(archive), "echo genuine")

	_, err := oci.Ref(registry.Put("image:1", ocitest.Image(nil))).ReadFeature(t.Context(), nil)
	expect.Error(t, err, "that is not a Feature")

	registry.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			_, _ = io.Copy(w, bytes.NewReader(bytes.ReplaceAll(archive, []byte("genuine"), []byte("swapped"))))
		}
		return strings.Contains(r.URL.Path, "/blobs/")
	}
	_, err = ref.ReadFeature(t.Context(), nil)
	expect.Error(t, err, "error verifying sha256")
}

func TestAPulledImageCanBeWrittenForDocker(t *testing.T) {
	ocitest.HideLogins(t)
	ref := oci.Ref(ocitest.NewRegistry(t).Put("base:1", ocitest.Image([]string{"A=b"}, ocitest.Layer([]ocitest.Entry{ocitest.File("a", "")}))))
	f := expect.Must(os.Create(filepath.Join(t.TempDir(), "a:b")))
	defer f.Close()
	expect.OK(t, expect.Must(ref.Open(t.Context(), nil)).WriteArchive(f, "base:pulled"))
	expect.Equal(t, expect.Must(oci.OpenArchive(f.Name(), ref)).Env, []string{"A=b"})
}
