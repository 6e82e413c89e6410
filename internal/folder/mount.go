// Package folder is the host's side of live folders. It carries out a guest's file operations,
// and confines them to one directory whatever the guest asks.
package folder

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// ForGuest returns the description of m that the guest gets. It does not reveal the host's
// path.
func ForGuest(m spec.Mount) wire.Folder {
	folder := wire.Folder{Path: m.Guest, Source: fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Host))), ReadOnly: m.Access == spec.ReadOnly}
	if m.IsFile {
		folder.File = filepath.Base(m.Host)
	}
	return folder
}

// Parse reads HOST:GUEST[:ACCESS], and finds the folder or file. abs makes HOST absolute.
func Parse(text string, abs func(path string) string) (spec.Mount, error) {
	m, rest := spec.Mount{Access: spec.ReadWrite}, text
	for _, access := range []spec.Access{spec.ReadOnly, spec.ReadWrite, spec.WithGit} {
		if before, ok := strings.CutSuffix(text, ":"+string(access)); ok {
			m.Access, rest = access, before
		}
	}
	colon := strings.LastIndex(rest, ":")
	if colon < 1 || !path.IsAbs(rest[colon+1:]) {
		return m, hint.With(fmt.Errorf("%q is not HOST:GUEST", text), "write it as in ./data:/data, with :ro or :git after it if need be")
	}
	m.Guest = path.Clean(rest[colon+1:])
	if isReserved(m.Guest) {
		return m, hint.With(fmt.Errorf("the sandbox needs its own %s", m.Guest), "mount it elsewhere, as on /mnt/%s", filepath.Base(rest[:colon]))
	}
	var err error
	if m.Host, m.IsFile, err = findHost(rest[:colon], abs); err != nil {
		return m, err
	}
	if m.Access == spec.ReadWrite && safefs.HasDotGit(m.Host) {
		return m, hint.With(fmt.Errorf("%s is part of a .git directory", m.Host), "add :ro, or :git to let the sandbox write there")
	}
	return m, nil
}

func findHost(given string, abs func(string) string) (_ string, isFile bool, _ error) {
	dir := abs(given)
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", false, hint.With(fmt.Errorf("there is no folder or file %s", given), "create it first")
	case err != nil:
		return "", false, err
	case !info.IsDir() && !info.Mode().IsRegular():
		return "", false, hint.With(fmt.Errorf("%s is not a folder or a plain file", given), "sockets, pipes and devices cannot be shared; put the data in a file")
	}
	actual, err := filepath.EvalSymlinks(dir)
	return actual, !info.IsDir(), err
}

// initFiles are those that init reads or rewrites when a guest resumes, before any mount is served.
var initFiles = []string{
	"/etc/group", "/etc/hostname", "/etc/hosts", "/etc/machine-id", "/etc/passwd", "/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt",
}

// isReserved reports whether the guest needs this path before any folder is mounted.
func isReserved(guest string) bool {
	return slices.Contains([]string{"/", "/bin", "/etc", "/lib", "/run", "/sbin", "/usr"}, guest) || slices.Contains(initFiles, guest) ||
		slices.ContainsFunc([]string{"/dev", "/proc", "/run/sandbox", "/sys", wire.Memory}, func(dir string) bool { return spec.Overlap(dir, guest) })
}
