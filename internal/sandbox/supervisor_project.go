package sandbox

import (
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/memory"
)

// A project can move, or be replaced by another, while its sandbox runs. Live
// folders are held open and so move along. The vault and the tools go by paths.

// followed returns the record of the launch, with the paths that its project has now.
func (s *supervisor) followed() record { return s.record.followProject(s.dir.home()) }

func (s *supervisor) projectIsThere(r record) bool {
	return (&Manager{Home: s.dir.home()}).projectIsThere(r)
}

// locateVault keeps the guest's notes out of the vault of another project, and the reverse.
func (s *supervisor) locateVault() (memory.Place, error) {
	if s.record.Project == "" || !within(s.record.Memory.Dir, s.record.Project) {
		return s.record.Memory, nil
	}
	r := s.followed()
	if !s.projectIsThere(r) {
		return memory.Place{}, fmt.Errorf("the project with the vault is no longer at %s; run any sandbox command where it is now", r.Project)
	}
	return r.Memory, nil
}

// checkProject keeps the guest's tools from working on another project at dir.
func (s *supervisor) checkProject(dir string) error {
	r := record{Project: dir, ProjectKey: s.record.projectKey()}
	if exists(dir) && !s.projectIsThere(r) {
		return errors.New("the project has moved; the user must run `sandbox up` where it is now")
	}
	return nil
}
