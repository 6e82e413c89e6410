package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/download"
	"github.com/sandbox/sandbox/internal/images/store"
)

func tarball(t *testing.T, name, content string) []byte {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	w, dir := tar.NewWriter(zipped), "release-"+firecrackerVersion+"-"+arch.Machine()+"/"
	expect.OK(t, w.AddFS(fstest.MapFS{dir + "LICENSE": {}, dir + name + "-" + firecrackerVersion + "-" + arch.Machine(): {Data: []byte(content)}}))
	expect.OK(t, w.Close())
	expect.OK(t, zipped.Close())
	return b.Bytes()
}

func TestFirecrackerComesFromItsPinnedRelease(t *testing.T) {
	good, other, large := tarball(t, "firecracker", "program"), tarball(t, "jailer", ""), tarball(t, "firecracker", strings.Repeat("x", 2*expect.Room))
	for name, c := range map[string]struct {
		pinned, served []byte
		err, hint      string
	}{
		"sound":      {good, good, "", ""},
		"wrong hash": {good, other, "its SHA-256 is wrong", "on PATH"},
		"cut":        {good, good[:50], "its SHA-256 is wrong", "on PATH"},
		"no program": {other, other, "find release-", ""},
		"full disk":  {large, large, "file too large", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(c.served) }))
			defer server.Close()
			l := Library{Store: store.Store{Dir: t.TempDir()}, Progress: func(string, int64) (func(int64), func()) { return nil, func() {} }}
			recipe := l.firecracker(download.File{URL: server.URL, SHA256: fmt.Sprintf("%x", sha256.Sum256(c.pinned)), Size: 1 << 20})
			err := expect.OnFullDisk(t, func() error {
				_, err := l.Store.Ensure(t.Context(), recipe)
				return err
			})
			expect.Error(t, err, c.err)
			expect.Contains(t, hint.Of(err), c.hint)
			if err != nil {
				for _, dir := range []string{"refs", "trees", "building"} {
					expect.Equal(t, expect.Tree(t, filepath.Join(l.Store.Dir, dir)), expect.Files{})
				}
				return
			}
			server.Close()
			program := expect.Must(l.Store.Ensure(t.Context(), recipe)).Path(FirecrackerFile)
			expect.Equal(t, string(expect.Must(os.ReadFile(program))), "program")
			expect.Equal(t, expect.Must(os.Stat(program)).Mode()&0o700, fs.FileMode(0o500))
		})
	}
}
