package state

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/projects"
	"github.com/sandbox/sandbox/internal/spec"
)

// ProjectID names the project of r for as long as that exists, wherever it is
// moved, and is never another project's: see projects.Registry.Key. It is 64 hex
// digits, or "" without a project. It reads no file.
func (r Record) ProjectID() string {
	if r.Project == "" {
		return ""
	}
	return cmp.Or(r.ProjectKey, projects.FirstKey(r.Project))
}

// ProjectIsThere reports whether r.Project is still the project of r, rather
// than gone or replaced by another. Nothing may be read or written there if not.
func (h Home) ProjectIsThere(r Record) bool {
	if !exists(r.Project) {
		return false
	}
	if r.ProjectKey == "" {
		// A record that knows only a path is bound to the first project seen there.
		key, _ := h.Projects().Key(r.Project)
		return key == r.ProjectID()
	}
	return h.Projects().Find(r.Project) == r.ProjectKey
}

// ProjectIsReplaced reports whether another project has taken the path of r's.
func (h Home) ProjectIsReplaced(r Record) bool { return exists(r.Project) && !h.ProjectIsThere(r) }

// CheckHostPaths refuses a sandbox that would reach into another project, by way
// of a vault or a folder that lay in its own.
func (h Home) CheckHostPaths(r Record) error {
	if !h.ProjectIsReplaced(r) {
		return nil
	}
	for _, path := range r.hostPaths() {
		if spec.Within(*path, r.Project) {
			err := fmt.Errorf("%s uses %s, but another project is at %s now", r.Name, *path, r.Project)
			return hint.With(err, "run `sandbox status` where its own project has gone; or rename the other one while you use %s", r.Name)
		}
	}
	return nil
}

// hostPaths are the folders of the host that r uses besides its project.
func (r *Record) hostPaths() []*string {
	paths := []*string{&r.Memory.Dir, &r.Memory.Remote}
	if r.Origin.Built != "" { // another image has its path in its name
		paths = append(paths, &r.Flags.Image)
	}
	for i := range r.Mounts {
		paths = append(paths, &r.Mounts[i].Host)
	}
	for i := range r.ProjectDisks {
		paths = append(paths, &r.ProjectDisks[i].Source)
	}
	for i := range r.ReadOnly {
		paths = append(paths, &r.ReadOnly[i].Source)
	}
	for i := range r.Tools {
		paths = append(paths, &r.Tools[i].Dir)
	}
	return paths
}

// FollowProject returns r with the paths inside its project changed to where the
// project is now. So a move has to change no file but the registry's.
func (h Home) FollowProject(r Record) Record {
	if r.Project == "" {
		return r
	}
	if r.ProjectKey != "" && !h.Projects().Has(r.ProjectKey) {
		r.ProjectKey = "" // the registry is lost, so the path is all there is
	}
	from, to := r.Project, h.Projects().Where(r.ProjectID())
	if to == "" || to == from {
		return r
	}
	r.ProjectKey, r.Project = r.ProjectID(), to
	r.ProjectDisks = slices.Clone(r.ProjectDisks)
	r.Mounts, r.ReadOnly, r.Tools = slices.Clone(r.Mounts), slices.Clone(r.ReadOnly), slices.Clone(r.Tools)
	for _, path := range r.hostPaths() {
		if spec.Within(*path, from) {
			*path = filepath.Join(to, strings.TrimPrefix(*path, from))
		}
	}
	return r
}
