package wire

// FilesRole is the argument that makes this binary answer one call of ReadFile
// or WriteFile on its standard input.
const FilesRole = "--answer-for-files"

const (
	// MaxFile is the most that ReadFile sends whole, and that WriteFile takes.
	MaxFile = 8 << 20
	// FilePart is how much ReadFile sends of a larger file.
	FilePart = 256 << 10
)

// The guest's services for one file. Unlike Put and Get they follow links, and
// have only the rights of User.
var (
	// ReadFile sends a file, or a folder's names as lines, in Data frames.
	ReadFile = Service[ReadRequest, FileInfo]{Name: "file-read"}
	// WriteFile gives a file the contents that follow in Data frames, and returns
	// whether it is new. An old one keeps its mode and its owner.
	WriteFile = Service[WriteRequest, bool]{Name: "file-write"}
)

// ReadRequest names a file, and the line to start at if it is over MaxFile.
type ReadRequest struct {
	Path string `json:"path"`
	Line int    `json:"line"`
}

// FileInfo follows what ReadFile sends.
type FileInfo struct {
	Size  int64 `json:"size"`
	IsDir bool  `json:"is_dir"`
	// IsPart says that at most FilePart was sent, from the line asked for.
	IsPart bool `json:"is_part"`
}

// WriteRequest names a file, whose folder is made if need be.
type WriteRequest struct {
	Path string `json:"path"`
	// Was, if set, is the SHA-256 that the file must still have.
	Was []byte `json:"was,omitempty"`
}

// RelayFiles passes both of these calls on.
func RelayFiles(m Mux, open Opener) {
	ReadFile.Relay(m, open)
	WriteFile.Relay(m, open)
}
