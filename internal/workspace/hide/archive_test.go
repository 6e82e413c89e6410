package hide

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

type member struct{ name, content string }

// archives returns the members in each format.
func archives(members ...member) map[string][]byte {
	var zipped, tarred, gzipped bytes.Buffer
	z, tw := zip.NewWriter(&zipped), tar.NewWriter(&tarred)
	g := expect.Must(gzip.NewWriterLevel(&gzipped, gzip.BestSpeed))
	for _, m := range members {
		expect.Must(expect.Must(z.Create(m.name)).Write([]byte(m.content)))
		_ = tw.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.content))})
		expect.Must(tw.Write([]byte(m.content)))
	}
	_, _ = z.Close(), tw.Close()
	expect.Must(g.Write(tarred.Bytes()))
	_ = g.Close()
	return map[string][]byte{"zip": zipped.Bytes(), "tar": tarred.Bytes(), "tar.gz": gzipped.Bytes()}
}

func inArchive(data []byte) bool { return InArchive(bytes.NewReader(data), int64(len(data))) }

func TestAnArchiveIsCheckedByItsMembers(t *testing.T) {
	for last, want := range map[member]bool{
		{"app/.env", "x"}: true, {"./home/.aws/config", "x"}: true, {`app\id_rsa`, "x"}: true, {"../.netrc", "x"}: true,
		{"db.yml", "password: hunter42"}: true, {"db.yml", "password: ${PASSWORD}"}: false, {".env/", ""}: false,
	} {
		for format, data := range archives(member{"large", strings.Repeat("x", 2<<20)}, last) {
			if inArchive(data) != want {
				t.Errorf("%s with %q: want %v", format, last, want)
			}
		}
	}
}

func TestOnlyTheStartOfAHugeArchiveIsInflated(t *testing.T) {
	for format, data := range archives(member{"zeros", string(make([]byte, maxRead))}, member{".env", "x"}) {
		if got := inArchive(data); got != (format != "tar.gz") {
			t.Errorf("%s: got %v", format, got)
		}
	}
}

func FuzzArchive(f *testing.F) {
	for _, data := range archives(member{"a", "text"}, member{"b/.env", "x"}) {
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(_ *testing.T, data []byte) { inArchive(data) })
}
