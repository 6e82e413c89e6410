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
	return wire.Folder{Path: m.Guest, Source: fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Host))), ReadOnly: m.Access == spec.ReadOnly}
}

// Parse reads HOST:GUEST[:ACCESS], and finds the folder. abs makes HOST absolute.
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
		return m, hint.With(fmt.Errorf("the sandbox needs its own %s", m.Guest), "mount the folder elsewhere, as on /mnt/%s", filepath.Base(rest[:colon]))
	}
	var err error
	if m.Host, err = findHost(rest[:colon], abs); err != nil {
		return m, err
	}
	if m.Access == spec.ReadWrite && safefs.HasDotGit(m.Host) {
		return m, hint.With(fmt.Errorf("%s is part of a .git directory", m.Host), "add :ro, or :git to let the sandbox write there")
	}
	return m, nil
}

func findHost(given string, abs func(string) string) (string, error) {
	dir := abs(given)
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", hint.With(fmt.Errorf("there is no folder %s", given), "create it first")
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", hint.With(fmt.Errorf("%s is not a folder", given), "mount the folder that holds it, or copy it with `sandbox cp`")
	}
	return filepath.EvalSymlinks(dir)
}

// isReserved reports whether the guest needs this path before any folder is mounted.
func isReserved(guest string) bool {
	return slices.Contains([]string{"/", "/bin", "/etc", "/lib", "/run", "/sbin", "/usr"}, guest) ||
		slices.ContainsFunc([]string{"/dev", "/proc", "/run/sandbox", "/sys", wire.Memory}, func(dir string) bool { return spec.Overlap(dir, guest) })
}
