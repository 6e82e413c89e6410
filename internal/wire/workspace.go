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
	// FetchCommits sends a git bundle of what the host lacks of a Tip.
	FetchCommits = Service[Tip, None]{Name: "workspace-commits"}
)

// PushRequest precedes the list of paths.
type PushRequest struct {
	// Repos are the folders whose history is among the files: "" or ending in "/".
	Repos Strings `json:"repos"`
	// Volatile spares a disk that will not outlive its VM from being flushed.
	Volatile bool `json:"volatile"`
}

// Pushed follows the list of what could not be replaced after all.
type Pushed struct {
	// Problem says why a repository does not follow the host's.
	Problem string `json:"problem,omitempty"`
}

// SurveyRequest gives the rules that are not in the workspace's own files.
type SurveyRequest struct {
	Hide    Strings `json:"hide"`
	Include Strings `json:"include"`
	// Prefix is where the project lies in a larger work tree, and Outer is what
	// that ignores, by the folder in which the lines apply, outermost first.
	Prefix String      `json:"prefix"`
	Outer  [][2]String `json:"outer"`
	// Flush has the disk hold what is reported, since the host will record it.
	Flush bool `json:"flush"`
}

// FetchRequest precedes the list of files.
type FetchRequest struct {
	Flush bool `json:"flush"` // as in SurveyRequest
}

// Surveyed follows the list of changes.
type Surveyed struct {
	Tips []Tip `json:"tips"`
	// Stashed says that some repository has a stash.
	Stashed bool `json:"stashed"`
}

// Tip is the last of some commits that were made in a guest.
type Tip struct {
	Repo   String `json:"repo"`   // as in PushRequest
	Branch string `json:"branch"` // "" for what is checked out
	Commit string `json:"commit"`
}

// RelayWorkspace passes all of these calls on.
func RelayWorkspace(m Mux, open Opener) {
	Push.Relay(m, open)
	Survey.Relay(m, open)
	Fetch.Relay(m, open)
	FetchCommits.Relay(m, open)
}
