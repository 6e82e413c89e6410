package wire

// WorkspaceRole is the argument that makes this binary answer one of the calls
// below on its standard input.
const WorkspaceRole = "--answer-for-workspace"

// The guest's services for its copy of the project. Lists of files and their
// contents travel in Data frames, as package workspace lays them out.
var (
	// Push says what the guest has at some paths, and then replaces those that the host chooses.
	Push = Service[PushRequest, Pushed]{Name: "workspace-push"}
	// Survey says how the guest's files differ from a list, and which commits it has made.
	Survey = Service[SurveyRequest, Surveyed]{Name: "workspace-survey"}
	// Fetch sends the files of a list.
	Fetch = Service[FetchRequest, None]{Name: "workspace-fetch"}
	// FetchCommits sends a git bundle of a Tip, for a reader who has the commits of a list.
	FetchCommits = Service[Tip, None]{Name: "workspace-commits"}
	// Integrate has the guest's git bring the host's commits into the guest's work.
	Integrate = Service[IntegrateRequest, Integrated]{Name: "workspace-integrate"}
)

// HashFiles says what a guest has at a few paths. Its init answers this one itself, since
// it may precede each command. A file past MaxHashedSize is not read, and has no ID.
var HashFiles = Service[None, None]{Name: "workspace-hash"}

// MaxHashedSize is the largest file that HashFiles reads.
const MaxHashedSize = 256 << 10

// RepoQuery asks for the HeadState of a repository.
type RepoQuery struct {
	// Repo is its folder: "" or ending in "/".
	Repo String `json:"repo"`
	// HostHead is what the host's HEAD file holds.
	HostHead String `json:"host_head"`
	// Known are commits of the host's, besides those of the refs that it has sent.
	Known []string `json:"known"`
	// Applied is the commit that the guest had checked out when all of its work was last applied.
	Applied string `json:"applied,omitempty"`
	// History says that the push will update its history.
	History bool `json:"history,omitempty"`
}

// HeadState is where a repository in a guest stands.
type HeadState struct {
	// Present is false, and the rest unset, unless the guest has the host's history and a git that reads it.
	Present bool `json:"present"`
	// Head is what its HEAD file holds, and Followed what the host last put there.
	Head     String `json:"head"`
	Followed String `json:"followed"`
	// Commit is checked out. It is "" before the first.
	Commit string `json:"commit"`
	// Bases are the host's commits that Commit builds on directly, or is.
	Bases []string `json:"bases"`
	// Target is the guest's branch of the name that the host is on, if the guest has moved that.
	Target string `json:"target"`
	// Busy says that git is in the middle of a merge, a rebase or the like.
	Busy bool `json:"busy"`
}

// PushRequest precedes the list of paths.
type PushRequest struct {
	Repos []RepoQuery `json:"repos"`
	// Volatile spares a disk that will not outlive its VM from being flushed.
	Volatile bool `json:"volatile"`
	// KeepInodes has a replaced file end up with the inode that it had, where that is safe.
	KeepInodes bool `json:"keep_inodes,omitempty"`
}

// Pushed follows the list of what could not be replaced after all.
type Pushed struct {
	// Problems say, for each of the request's repositories, why it does not follow the host's.
	Problems []string `json:"problems,omitempty"`
}

// SurveyRequest gives the rules that are not in the workspace's own files.
type SurveyRequest struct {
	Hide    Strings `json:"hide"`
	Include Strings `json:"include"`
	// Prefix is where the project lies in a larger work tree, and Outer is what
	// that ignores, by the folder in which the lines apply, outermost first.
	Prefix String      `json:"prefix"`
	Outer  [][2]String `json:"outer"`
	// Only, if set, is the sorted paths to look at and below.
	Only Strings `json:"only"`
	// Output takes those paths whole, even what git ignores. A list of their folders follows the changes.
	Output bool        `json:"output"`
	Repos  []RepoQuery `json:"repos"`
	// Flush has the disk hold what is reported, since the host will record it.
	Flush bool `json:"flush"`
}

// FetchRequest precedes the list of files.
type FetchRequest struct {
	Flush bool `json:"flush"` // as in SurveyRequest
	// Output are the sorted paths of a SurveyRequest's Output. Links on the way to those are followed.
	Output Strings `json:"output"`
}

// Surveyed follows the list of changes.
type Surveyed struct {
	// HeadStates answer the request's Repos.
	HeadStates []HeadState `json:"standings"`
	Tips       []Tip       `json:"tips"`
	// Stashed says that some repository has a stash.
	Stashed bool `json:"stashed"`
	// WorkTrees are the linked work trees that have uncommitted changes.
	WorkTrees Strings `json:"work_trees"`
	// Missing are the paths of an Output that the guest lacks.
	Missing Strings `json:"missing"`
}

// Tip is the last of some commits that were made in a guest.
type Tip struct {
	Repo   String `json:"repo"`   // as in RepoQuery
	Branch string `json:"branch"` // or tag; "" for what is checked out
	Commit string `json:"commit"`
}

// IntegrateRequest names the commits of a merge or a rebase.
type IntegrateRequest struct {
	Repo String `json:"repo"` // as in RepoQuery
	// From must be checked out. Cleaned takes its place first, and no file changes for that.
	From    string `json:"from"`
	Cleaned string `json:"cleaned"`
	// Onto is the host's commit, which people know as Name.
	Onto string `json:"onto"`
	Name String `json:"name"`
	// Since, if set, has the commits after it rebased, because Onto does not contain it.
	Since string `json:"since"`
	// Shared are the sorted files of which Onto has the version that the guest has gone on
	// from. A conflict in one is settled for what the guest has made of it.
	Shared Strings `json:"shared"`
}

// Integrated is the outcome of an IntegrateRequest.
type Integrated struct {
	// Conflicts are the first of the paths that git has left unmerged.
	Conflicts Strings `json:"conflicts"`
}

// RelayWorkspace passes all of these calls on.
func RelayWorkspace(m Mux, open Opener) {
	Push.Relay(m, open)
	Survey.Relay(m, open)
	Fetch.Relay(m, open)
	FetchCommits.Relay(m, open)
	Integrate.Relay(m, open)
	HashFiles.Relay(m, open)
}
