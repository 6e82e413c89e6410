// Container-image packs a build of sandbox as a container image, in the format of `docker save`.
// GoReleaser runs it, because its own ways to build an image need Docker for a snapshot.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 5 {
		log.Fatal("usage: container-image PROGRAM ARCH NAME:TAG FILE")
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func write(program, arch, reference, file string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	root, err := rootFilesystem(program)
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(root)), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// Kubernetes can tell only from a number that the user is not root.
			User:       "65532:65532",
			Entrypoint: []string{"/usr/bin/sandbox"},
			WorkingDir: "/home/sandbox",
			Env:        []string{"PATH=/usr/local/bin:/usr/bin", "HOME=/home/sandbox", "SANDBOX_DRIVER=firecracker"},
		},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(file, tag, image)
}

// rootFilesystem returns all the image's files as a tar archive.
func rootFilesystem(program string) ([]byte, error) {
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range []struct {
		name    string
		mode    int64
		owner   int
		content []byte
	}{
		{"LICENSE", 0o644, 0, license},
		{"etc/", 0o755, 0, nil},
		{"etc/group", 0o644, 0, []byte("root:x:0:\nsandbox:x:65532:\n")},
		{"etc/passwd", 0o644, 0, []byte("root:x:0:0::/:\nsandbox:x:65532:65532::/home/sandbox:\n")},
		{"etc/ssl/", 0o755, 0, nil},
		{"etc/ssl/certs/", 0o755, 0, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, 0, certificates()},
		{"home/", 0o755, 0, nil},
		{"home/sandbox/", 0o755, 65532, nil},
		{"tmp/", 0o1777, 0, nil},
		{"usr/", 0o755, 0, nil},
		{"usr/bin/", 0o755, 0, nil},
		{"usr/bin/sandbox", 0o755, 0, binary},
	} {
		header := tar.Header{Name: entry.name, Mode: entry.mode, Uid: entry.owner, Gid: entry.owner, Size: int64(len(entry.content))}
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}

// certificates returns Mozilla's roots. The build machine's own may include a private CA.
func certificates() (all []byte) {
	for root := range bundle.Roots() {
		// A PEM file cannot express a constraint, such as a date of distrust.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}
