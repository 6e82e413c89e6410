package config

import (
	"fmt"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// UserFileName is the file in Env.ConfigDir with the user's defaults for every sandbox.
const UserFileName = "config.toml"

// LoadUser returns the user's defaults. They need no trust.
func (e Env) LoadUser() (File, error) {
	dir, err := e.ConfigDir()
	if err != nil {
		return File{env: e}, nil // whoever has no home has no settings there
	}
	return e.readFile(filepath.Join(dir, UserFileName))
}

func (f File) isUsers() bool { return filepath.Base(f.Path) == UserFileName }

func (f File) kind() spec.Files {
	if f.isUsers() {
		return spec.UserFile
	}
	return spec.ProjectFile
}

// misplaced is the error for a key that belongs in the other file.
func (f File) misplaced(key string) error {
	other := "a project's " + FileName
	if !f.isUsers() {
		dir, _ := f.env.ConfigDir()
		other = filepath.Join(dir, UserFileName)
	}
	return hint.With(fmt.Errorf("%s cannot be set here", key), "it belongs in %s", other)
}

func (f File) checkSharedVault(data []byte) error {
	if f.isUsers() && f.Memory.Dir == "" && f.Memory != (Memory{}) {
		// A remote without a dir would merge the vaults of all projects.
		err := fmt.Errorf("%s:%d: [memory] needs a dir here", f.Path, lineOf(data, "memory"))
		return hint.With(err, `add dir = "~/memory" for one vault that all projects share, or move the table to a project's %s`, FileName)
	}
	return nil
}
