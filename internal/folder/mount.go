// Package folder is the host's side of live folders: it answers a guest's
// system calls, within one directory and whatever the guest may ask.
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
	"github.com/sandbox/sandbox/internal/wire"
)

// maxMounts bounds the streams that live folders take from commands.
const maxMounts = 32

// Access says what a guest may change.
type Access string

// The kinds of Access, as they are written after HOST:GUEST.
const (
	ReadOnly Access = "ro"
	// ReadWrite leaves out .git, since the host's git runs what it finds there.
	ReadWrite Access = "rw"
	WithGit   Access = "git"
)

// Mount is a folder of the host and its place in a guest. Scripts depend on its JSON.
type Mount struct {
	Host   string `json:"host"` // with no symbolic link in it
	Guest  string `json:"guest"`
	Access Access `json:"access"`
}

// Folder returns what the guest is told, which is nothing of the host.
func (m Mount) Folder() wire.Folder {
	return wire.Folder{Path: m.Guest, Source: fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Host))), ReadOnly: m.Access == ReadOnly}
}

// Parse reads HOST:GUEST[:ACCESS], and finds the folder.
func Parse(spec string) (Mount, error) {
	m, rest := Mount{Access: ReadWrite}, spec
	for _, access := range []Access{ReadOnly, ReadWrite, WithGit} {
		if before, ok := strings.CutSuffix(spec, ":"+string(access)); ok {
			m.Access, rest = access, before
		}
	}
	colon := strings.LastIndex(rest, ":")
	if colon < 1 || !path.IsAbs(rest[colon+1:]) {
		return m, hint.With(fmt.Errorf("%q is not HOST:GUEST", spec), "write it as in ./data:/data, with :ro or :git after it if need be")
	}
	m.Guest = path.Clean(rest[colon+1:])
	if isReserved(m.Guest) {
		return m, hint.With(fmt.Errorf("the sandbox needs its own %s", m.Guest), "mount the folder elsewhere, as on /mnt/%s", filepath.Base(rest[:colon]))
	}
	var err error
	if m.Host, err = findHost(rest[:colon]); err != nil {
		return m, err
	}
	if m.Access == ReadWrite && hasGit(m.Host) {
		return m, hint.With(fmt.Errorf("%s is part of a .git directory", m.Host), "add :ro, or :git to let the sandbox write there")
	}
	return m, nil
}

func findHost(dir string) (string, error) {
	// A shell leaves it alone after --volume=.
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(dir+"/", "~/") {
		dir = home + dir[1:]
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", hint.With(fmt.Errorf("there is no folder %s", dir), "create it first")
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", hint.With(fmt.Errorf("%s is not a folder", dir), "mount the folder that holds it, or copy it with `sandbox cp`")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// isReserved covers what the guest needs before any folder is served.
func isReserved(guest string) bool {
	return slices.Contains([]string{"/", "/bin", "/etc", "/lib", "/run", "/sbin", "/usr"}, guest) ||
		slices.ContainsFunc([]string{"/dev", "/proc", "/run/sandbox", "/sys", wire.Memory}, func(dir string) bool { return Overlap(dir, guest) })
}

// Overlap reports whether either of two clean, absolute paths holds the other.
func Overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, "/")+"/", strings.TrimSuffix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// Merge returns mounts with more added, each in place of any at its Guest.
func Merge(mounts, more []Mount) ([]Mount, error) {
	mounts = slices.Clone(mounts)
	for _, m := range more {
		switch i := slices.IndexFunc(mounts, func(old Mount) bool { return Overlap(old.Guest, m.Guest) }); {
		case i < 0:
			mounts = append(mounts, m)
		case mounts[i].Guest == m.Guest:
			mounts[i] = m
		default:
			err := fmt.Errorf("live folders cannot nest, as %s and %s would", mounts[i].Guest, m.Guest)
			return nil, hint.With(err, "mount them side by side; `sandbox mount rm %s` frees the place", mounts[i].Guest)
		}
	}
	if len(mounts) > maxMounts {
		return nil, hint.With(fmt.Errorf("a sandbox can have %d live folders", maxMounts), "mount a folder that holds several of them")
	}
	return mounts, nil
}
