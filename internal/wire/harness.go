package wire

// SetUpHarness sets a guest up for a harness.
var SetUpHarness = Service[HarnessSetup, None]{Name: "harness"}

// HarnessSetup is what a harness needs besides its disk.
type HarnessSetup struct {
	// Command goes on the PATH, and runs Program.
	Command string   `json:"command"`
	Program string   `json:"program"`
	Env     []string `json:"env"`
	// Files go into User's home, but replace none that the guest has changed.
	Files map[string][]byte `json:"files"`
	// Executables are those of Files that are programs.
	Executables []string `json:"executables,omitempty"`
	// SystemFiles go to absolute paths, for root, and replace what is there.
	SystemFiles map[string]string `json:"system_files,omitempty"`
}
