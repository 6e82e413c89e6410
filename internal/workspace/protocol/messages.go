package protocol

import (
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// Move checks out another commit in a guest, and changes no file.
type Move struct {
	Head wire.String `json:"head"` // what HEAD is to hold
	From string      `json:"from"`
	To   string      `json:"to"`
}

// FilteredFile is a file that a guest has in its working form, with the IDs of both.
type FilteredFile struct {
	Path    wire.String `json:"path"` // as git names it
	Working string      `json:"working"`
	Stored  string      `json:"stored"`
}

// MaxBases bounds the answer of a guest that has merged many of the host's branches.
const MaxBases = 32

// MaxNamed bounds the paths in a reply.
const MaxNamed = 50

// FlagBusy, in place of a stamp, says that a file stays because a process is writing to it.
const FlagBusy = 1

// What a survey says of a changed file, in place of its stamp.
const (
	// FlagCommitted marks a version that the guest's own commits have made since the last apply.
	FlagCommitted = 1 << iota
	// FlagApplied marks a version that its commits had made before that.
	FlagApplied
	// FlagUnmerged marks a conflict that git has left.
	FlagUnmerged
	// FlagStaged marks the version that the index has.
	FlagStaged
)

// Inventory is how much of the host's history a guest has.
type Inventory struct {
	Exists bool `json:"exists"`
	// Held are the tips that it was last sent, and still has.
	Held []string `json:"held"`
	// Shallow is the digest of its list of the commits at which that history ends.
	Shallow string `json:"shallow"`
}

func ShallowDigest(list []byte) string {
	if len(list) == 0 {
		return ""
	}
	return git.BlobID(list).String()
}

// HistoryDepth is how many commits are searched for an older version of a file.
const HistoryDepth = 1000

// RepoUpdate is what a guest is to do to a repository once a push's files have arrived.
// Its paths are as git names them.
type RepoUpdate struct {
	Move *Move `json:"move"`
	// Watch are tracked files with uncommitted edits of the host's. git is to tell when it overwrites one.
	Watch wire.Strings `json:"watch"`
	// Filters are to get a stand-in, which knows the Forms.
	Filters  []string       `json:"filters"`
	Filtered []FilteredFile `json:"forms"`
	// Restat are filtered files of which the index may have the wrong size.
	Restat wire.Strings `json:"restat"`
}

// MaxWatched bounds the processes that git starts for a reset. Past it, only
// a file's content tells whether git has taken it back.
const MaxWatched = 200

// RepoStatus is what a guest says of a repository before the files are chosen.
type RepoStatus struct {
	Standing  wire.Standing `json:"standing"`
	Inventory Inventory     `json:"stock"`
}
