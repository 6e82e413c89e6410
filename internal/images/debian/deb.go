package debian

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"pault.ag/go/debian/deb"

	"github.com/sandbox/sandbox/internal/images/rootfs"
)

// Visitor gets each entry of an archive, with its name made absolute.
type Visitor func(header *tar.Header, content io.Reader) error

// Walk visits the files that the package at file installs.
func Walk(file string, visit Visitor) error { return walk(file, "data.tar", visit) }

// readControl returns the control file and the scripts of the package at file, by name.
func readControl(file string) (map[string][]byte, error) {
	info := map[string][]byte{}
	err := walk(file, "control.tar", func(header *tar.Header, content io.Reader) (err error) {
		if header.Typeflag == tar.TypeReg {
			info[path.Base(header.Name)], err = io.ReadAll(content)
		}
		return err
	})
	return info, err
}

func walk(file, member string, visit Visitor) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	ar, err := deb.LoadAr(f)
	if err != nil {
		return err
	}
	for {
		entry, err := ar.Next()
		if err != nil {
			return fmt.Errorf("find %s: %w", member, err)
		}
		if strings.HasPrefix(entry.Name, member) {
			return walkTar(entry, visit)
		}
	}
}

func walkTar(entry *deb.ArEntry, visit Visitor) error {
	archive, closer, err := entry.Tarfile()
	if err != nil {
		return err
	}
	defer closer.Close()
	return rootfs.WalkTar(archive, func(header *tar.Header, content io.Reader) error {
		header.Name = path.Clean("/" + header.Name)
		return visit(header, content)
	})
}
