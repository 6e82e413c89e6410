package protocol

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// BranchPrefix begins the full name of every branch.
const BranchPrefix = "refs/heads/"

// IsSandboxBranch reports whether a ref in the guest may be a branch that a fetch made on the
// host.
func IsSandboxBranch(ref string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(ref, BranchPrefix), HostRemote)
	return strings.HasPrefix(name, "sandbox/") || strings.HasPrefix(name, "sandbox-")
}

// CheckoutRecord returns where in .git a guest keeps what git last wrote to a watched path.
func CheckoutRecord(path string) string {
	return "sandbox/checkouts/" + git.BlobID([]byte(path)).String()
}

// InGitDir reports whether path lies in a repository's .git. It tells the two kinds of
// transferred file apart, and is not a security check.
func InGitDir(path string) bool {
	return strings.HasPrefix(path, ".git/") || strings.Contains(path, "/.git/")
}

// The files in a guest's .git that hold a RefState.
const (
	HostRefsFile     = "sandbox/host.json"     // the host's
	FollowedRefsFile = "sandbox/followed.json" // the part of the host's refs that the guest has adopted
)

// InstalledConfigFile is in a guest's .git, and has the settings that the project's install has given git.
const InstalledConfigFile = "installed.config"

// HostRemote is the prefix under which a guest has the host's branches, even those that the
// guest has moved.
const HostRemote = "refs/remotes/host/"

// RefStateVersion is the version of the stored RefState.
const RefStateVersion = 1

// RefState is a repository's HEAD and refs.
type RefState struct {
	Version int               `json:"version"`
	Head    string            `json:"head"`
	Refs    map[string]string `json:"refs"`
	// Absent are the paths that are hidden or outside a sparse checkout, which git must not
	// report as deleted.
	Absent []string `json:"absent,omitempty"`
	// Index is the IndexDigest of the index that the host sent, until the guest's HEAD first
	// moves.
	Index string `json:"index,omitempty"`
}

// IndexDigest returns a digest of the staged content. It does not change when git only
// refreshes the index.
func IndexDigest(w git.WorkTree) (string, error) {
	sum := sha256.New()
	err := w.Tracked(func(e git.Staged) {
		_, _ = sum.Write(filetree.AppendRecord(nil, filetree.File{Path: e.Path, Entry: e.Entry}))
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// Encode returns the stored form of p.
func (p RefState) Encode() []byte {
	p.Version = RefStateVersion
	data, _ := json.Marshal(p) // it is only strings
	return data
}

// Tips returns the objects that its refs name.
func (p RefState) Tips() (ids []git.ID) {
	for _, hex := range slices.Compact(slices.Sorted(maps.Values(p.Refs))) {
		ids = append(ids, git.IDOrZero(hex))
	}
	return ids
}
