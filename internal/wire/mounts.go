package wire

// Changes ends a builder's processes, and sends ScratchDir as a tar in Data frames.
var Changes = Service[None, None]{Name: "changes"}

// ImageEnv is the file in which an image keeps its ENV, with NULs between the entries.
const ImageEnv = "/etc/sandbox/env"

// ImageConfigFile is where a container image keeps its ImageConfig, as JSON.
const ImageConfigFile = "/etc/sandbox/image.json"

// ImageConfig is how a container engine would run a command in an image. Every field is set.
type ImageConfig struct {
	User string `json:"user"`
	Home string `json:"home"`
	Dir  string `json:"dir"`
}

// Mounts is how a guest's drives differ from an image under a new disk.
type Mounts struct {
	// System counts the resets. Each gives the root a new upper directory on the disk.
	System int `json:"system,omitempty"`
	// KeptSystems are the earlier values of System whose directories must stay.
	KeptSystems []int `json:"kept_systems,omitempty"`
	// ReadOnly has the place of each drive that follows the root's layers. One
	// with no place stays untouched, and so can be swapped under a template.
	ReadOnly []string `json:"read_only,omitempty"`
	// ScratchOnDisk keeps a scratch root's changes on the writable drive after all.
	ScratchOnDisk bool `json:"scratch_on_disk,omitempty"`
}
