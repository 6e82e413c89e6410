package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// UserFileName is the file in Dir with the user's defaults for every sandbox.
const UserFileName = "config.toml"

var (
	// machineKeys decide what the boundary around a guest is made of, so no project may set them.
	machineKeys = []string{"driver", "kernel"}
	// sharedKeys may be in either file. The others describe one project.
	sharedKeys = []string{"profile", "cpus", "ram", "agent", "secrets", "network", "aws", "tools", "browser", "memory"}
)

// LoadUser returns the user's defaults. They need no trust.
func (e Env) LoadUser() (File, error) {
	dir, err := e.ConfigDir()
	if err != nil {
		return File{env: e}, nil // whoever has no home has no settings there
	}
	return e.readFile(filepath.Join(dir, UserFileName))
}

func (f File) isUsers() bool { return filepath.Base(f.Path) == UserFileName }

// checkPlace refuses the keys that belong in the other file.
func (f File) checkPlace(data []byte) error {
	isUsers := f.isUsers()
	for _, s := range f.settings() {
		top, _, _ := strings.Cut(s.key, ".")
		if s.table || s.value.IsZero() || slices.Contains(sharedKeys, top) || slices.Contains(machineKeys, top) == isUsers {
			continue
		}
		other := "a project's " + FileName
		if !isUsers {
			dir, _ := f.env.ConfigDir()
			other = filepath.Join(dir, UserFileName)
		}
		return hint.With(fmt.Errorf("%s:%d: %s cannot be set here", f.Path, lineOf(data, s.key), s.key), "it belongs in %s", other)
	}
	if isUsers && f.Memory.Dir == "" && f.Memory != (Memory{}) {
		// It would pour the vaults of all projects into one remote.
		err := fmt.Errorf("%s:%d: [memory] needs a dir here", f.Path, lineOf(data, "memory"))
		return hint.With(err, `add dir = "~/memory" for one vault that all projects share, or move the table to a project's %s`, FileName)
	}
	return nil
}
