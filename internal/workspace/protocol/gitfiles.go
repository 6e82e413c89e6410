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

const BranchPrefix = "refs/heads/"

// IsSandboxBranch reports whether a guest's ref is one that setBranch may have made.
func IsSandboxBranch(ref string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(ref, BranchPrefix), HostRemote)
	return strings.HasPrefix(name, "sandbox/") || strings.HasPrefix(name, "sandbox-")
}

// CheckoutRecord returns where in .git a guest keeps what git last wrote to a watched path.
func CheckoutRecord(path string) string {
	return "sandbox/checkouts/" + git.BlobID([]byte(path)).String()
}

func InGitDir(path string) bool {
	return strings.HasPrefix(path, ".git/") || strings.Contains(path, "/.git/")
}

// Our files in a guest's .git. Each holds a position.
const (
	HostRefsFile     = "sandbox/host.json"     // the host's
	FollowedRefsFile = "sandbox/followed.json" // as much of that as the guest has taken over
)

// HostRemote has the host's branches in a guest, even those that the guest has moved.
const HostRemote = "refs/remotes/host/"

const RefStateVersion = 1

// RefState is where a repository stands.
type RefState struct {
	Version int               `json:"version"`
	Head    string            `json:"head"`
	Refs    map[string]string `json:"refs"`
	// Absent are the paths that are hidden or outside a sparse checkout, which git is not to take for deleted.
	Absent []string `json:"absent,omitempty"`
	// Index is the digest of the index as long as that is the host's.
	Index string `json:"index,omitempty"`
}

// IndexDigest changes with what is staged, and not when git merely refreshes the index.
func IndexDigest(w git.WorkTree) (string, error) {
	sum := sha256.New()
	err := w.Tracked(func(e git.Staged) {
		_, _ = sum.Write(filetree.AppendRecord(nil, filetree.File{Path: e.Path, Entry: e.Entry}))
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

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
