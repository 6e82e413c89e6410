package wire

// Memory is where a guest has its clone of the vault.
const Memory = "/memory"

// GuestVariable is set for the `sandbox` command of a guest.
const GuestVariable = "SANDBOX_IN_GUEST"

// MemoryRole is the argument that makes this binary answer one call of Collect
// or Deliver on its standard input.
const MemoryRole = "--answer-for-memory"

// The guest's services for its memory. Commits are named in hex, and "" is none.
var (
	// AttachMemory puts `sandbox` on the guest's PATH. It precedes the others.
	AttachMemory = Service[None, None]{Name: "memory-attach"}
	// WatchMemory returns the clone's commit once that is not the one given.
	WatchMemory = Service[string, string]{Name: "memory-watch"}
	// Collect sends the clone's history, if it has any, as a bundle in Data frames.
	Collect = Service[CollectRequest, Collected]{Name: "memory-collect"}
	// Deliver moves the clone on to the bundle that follows in Data frames.
	Deliver = Service[DeliverRequest, Delivered]{Name: "memory-deliver"}
)

// CollectRequest says what to put in the bundle.
type CollectRequest struct {
	// Have is the vault's latest commits, newest first, which need not be sent.
	Have  []string     `json:"have"`
	Scope CollectScope `json:"scope"`
	// Author and Email are what the host marks the clone's commits with.
	Author string `json:"author"`
	Email  string `json:"email"`
}

// CollectScope says which of a guest's notes to collect.
type CollectScope string

// The scopes of Collect.
const (
	Commits CollectScope = "commits"
	Edits   CollectScope = "edits" // the commits, after one of what is pending
	// Files is the last resort: the notes as they are, without the guest's commits.
	Files CollectScope = "files"
)

// Collected follows the bundle.
type Collected struct {
	// Common is the first of Have that the clone has.
	Common string `json:"common"`
	// Skipped is what could not be committed, such as links.
	Skipped []string `json:"skipped"`
}

// DeliverRequest relates the bundle to what was last collected.
type DeliverRequest struct {
	Collected string `json:"collected"`
	// Admitted is what the vault took for it: the same, unless files were refused.
	Admitted string `json:"admitted"`
}

// Delivered says whether the clone has moved.
type Delivered struct {
	// Held means that it has not, because of a new commit or an edit in progress.
	Held bool `json:"held"`
}
