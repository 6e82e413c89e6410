package config

// Workspace is the [workspace] table. Its patterns are lines as in .gitignore.
type Workspace struct {
	Hide    []string `toml:"hide"`    // kept out of a sandbox
	Include []string `toml:"include"` // copied in although ignored, secret or hidden
	Sync    string   `toml:"sync"`    // when changes are sent
}
