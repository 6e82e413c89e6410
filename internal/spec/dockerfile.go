package spec

// Dockerfile says how an image is built.
type Dockerfile struct {
	// Path is the file, and Context the folder that it copies from.
	Path, Context string
	// Target is the stage to build, or "" for the last.
	Target string
	Args   map[string]string
}
