package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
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

// Mount is a folder or a file of the host, and its place in a guest. Scripts depend on its JSON.
type Mount struct {
	Host   string `json:"host"` // with no symbolic link in it
	Guest  string `json:"guest"`
	Access Access `json:"access"`
	// IsFile says that Host is one file, which is shared without its folder.
	IsFile bool `json:"file,omitempty"`
	// IsProjects says that the project's settings file asks for it, and no command.
	IsProjects bool `json:"from_project,omitempty"`
}

// ReadOnlyDisk is something of the host's that a guest has on a drive of its
// own, and cannot change. Scripts depend on its JSON.
type ReadOnlyDisk struct {
	// Source is the absolute path of a folder, or "agent" or "toolchain" and a name.
	Source string `json:"source"`
	Guest  string `json:"guest"`
}

func (d ReadOnlyDisk) String() string { return d.Source + ":" + d.Guest }

// Within reports whether one clean path is dir, or lies below it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// Overlap reports whether either of two clean, absolute paths holds the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// MergeMounts returns mounts with more added, each in place of any at its Guest.
func MergeMounts(mounts, more []Mount) ([]Mount, error) {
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
