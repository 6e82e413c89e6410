package hide

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// The limits on inspecting one archive. What lies beyond them is not checked.
const (
	maxMembers = 20_000
	// maxRead bounds the bytes read from the archive, and also those inflated from a tar.gz.
	maxRead = 64 << 20
	// Content is searched in the first maxSearch bytes of each member, until
	// searchTimeout has passed. After that, only names are checked.
	maxSearch     = 64 << 10
	searchTimeout = time.Second
)

// InArchive reports whether r is a zip, tar or tar.gz archive with a member that
// would be hidden if it were unpacked. It recognises the format by content, reads a
// damaged archive as far as it can, and does not open archives inside the archive.
func InArchive(r io.ReaderAt, size int64) bool {
	var start [262]byte
	_, _ = r.ReadAt(start[:], 0) // a shorter file leaves zeros
	file := io.NewSectionReader(&limitedReaderAt{r, maxRead}, 0, size)
	s := memberSearch{deadline: time.Now().Add(searchTimeout)}
	switch {
	case string(start[:4]) == "PK\x03\x04":
		return s.inZip(file)
	case string(start[:2]) == "\x1f\x8b":
		inflated, err := gzip.NewReader(file)
		return err == nil && s.inTar(io.LimitReader(inflated, maxRead))
	case string(start[257:]) == "ustar":
		return s.inTar(file) // which seeks past large members
	default:
		return false
	}
}

// limitedReaderAt reports EOF once left bytes have been read, at whichever offsets.
type limitedReaderAt struct {
	io.ReaderAt
	left int64
}

func (l *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if l.left -= int64(len(p)); l.left < 0 {
		return 0, io.EOF
	}
	return l.ReaderAt.ReadAt(p, offset)
}

type memberSearch struct{ deadline time.Time }

func (s memberSearch) inZip(file *io.SectionReader) bool {
	archive, _ := zip.NewReader(file, file.Size()) // it may come with an error about an unsafe name
	if archive == nil {
		return false
	}
	members := slices.DeleteFunc(archive.File[:min(len(archive.File), maxMembers)], func(f *zip.File) bool { return !f.Mode().IsRegular() })
	// Names come first, so that they are all checked even if the content uses up maxRead.
	return slices.ContainsFunc(members, func(f *zip.File) bool { return isSecretMember(f.Name) }) ||
		slices.ContainsFunc(members, func(f *zip.File) bool {
			content, err := f.Open()
			if err != nil {
				return false
			}
			defer content.Close()
			return s.hasSecret(f.Name, content)
		})
}

func (s memberSearch) inTar(r io.Reader) bool {
	archive := tar.NewReader(r)
	for range maxMembers {
		header, _ := archive.Next() // it may come with an error about an unsafe name
		if header == nil {
			break
		}
		if header.FileInfo().Mode().IsRegular() && (isSecretMember(header.Name) || s.hasSecret(header.Name, archive)) {
			return true
		}
	}
	return false
}

func isSecretMember(name string) bool {
	name = strings.ReplaceAll(name, `\`, "/") // as some Windows tools write it
	return ByName(name) != "" || slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(dir string) bool { return ByFolder(dir) != "" })
}

func (s memberSearch) hasSecret(name string, content io.Reader) bool {
	if time.Now().After(s.deadline) {
		return false
	}
	data, _ := io.ReadAll(io.LimitReader(content, maxSearch))
	return ByContent(name, data) != ""
}
