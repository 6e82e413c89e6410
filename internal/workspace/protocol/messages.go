package protocol

import (
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// Move tells a guest to move HEAD to another commit, without changing any file.
type Move struct {
	Head wire.String `json:"head"` // what HEAD is to hold
	From string      `json:"from"`
	To   string      `json:"to"`
}

// FilteredFile is a file with a git filter, with the blob IDs of its working and stored forms.
type FilteredFile struct {
	Path    wire.String `json:"path"` // as git names it
	Working string      `json:"working"`
	Stored  string      `json:"stored"`
}

// MaxBases bounds the answer of a guest that has merged many of the host's branches.
const MaxBases = 32

// MaxNamed bounds the paths in a reply.
const MaxNamed = 50

// FlagBusy is the Stamp of a file that the guest did not replace, because a process is writing
// to it.
const FlagBusy = 1

// The flags that a survey puts into the Stamp of a changed file.
const (
	// FlagCommitted marks a version that the guest's own commits have made since the last apply.
	FlagCommitted = 1 << iota
	// FlagApplied marks a version that the guest's commits had made before the last apply.
	FlagApplied
	// FlagUnmerged marks a conflict that git has left.
	FlagUnmerged
	// FlagStaged marks the version that the index has.
	FlagStaged
)

// Inventory is how much of the host's history a guest has.
type Inventory struct {
	Exists bool `json:"exists"`
	// Held are the tips that the guest was last sent, and still has.
	Held []string `json:"held"`
	// Shallow is the ShallowDigest of the guest's .git/shallow.
	Shallow string `json:"shallow"`
}

// ShallowDigest returns a digest of the content of .git/shallow, or "" for a full clone.
func ShallowDigest(list []byte) string {
	if len(list) == 0 {
		return ""
	}
	return git.BlobID(list).String()
}

// HistoryDepth is how many commits are searched for an older version of a file.
const HistoryDepth = 1000

// RepoUpdate tells a guest how to update a repository once a push's files have arrived. Its
// paths are relative to the work tree.
type RepoUpdate struct {
	Move *Move `json:"move"`
	// Watch are the tracked files that have uncommitted host edits. The guest records when git
	// overwrites one.
	Watch wire.Strings `json:"watch"`
	// Filters are the names of the filters that need a stand-in, which converts the Filtered
	// files.
	Filters  []string       `json:"filters"`
	Filtered []FilteredFile `json:"forms"`
	// Restat are filtered files of which the index may have the wrong size.
	Restat wire.Strings `json:"restat"`
}

// MaxWatched bounds the watched files, because git starts a process for each one that it
// resets. For the others, only the content shows whether git has reverted them.
const MaxWatched = 200

// RepoStatus is what a guest reports about a repository before the host chooses the files to
// push.
type RepoStatus struct {
	HeadState wire.HeadState `json:"standing"`
	Inventory Inventory      `json:"stock"`
}
