package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/projects"
)

func (m *Manager) projects() projects.Registry { return projects.Registry{Home: m.Home} }

// projectKey names the project of r for as long as that exists, wherever it is
// moved, and is never another project's: see projects.Registry.Key. It is 64 hex
// digits, or "" without a project. It reads no file.
func (r record) projectKey() string {
	if r.Project == "" {
		return ""
	}
	return cmp.Or(r.ProjectKey, projects.FirstKey(r.Project))
}

// projectIsThere reports whether r.Project is still the project of r, rather
// than gone or replaced by another. Nothing may be read or written there if not.
func (m *Manager) projectIsThere(r record) bool {
	if !exists(r.Project) {
		return false
	}
	if r.ProjectKey == "" {
		// A record that knows only a path is bound to the first project seen there.
		key, _ := m.projects().Key(r.Project)
		return key == r.projectKey()
	}
	return m.projects().Find(r.Project) == r.ProjectKey
}

// forProjectOf returns opts for the sandbox r, which must not get the settings of
// another project that has taken the path of its own.
func (m *Manager) forProjectOf(r record, opts UpOptions) UpOptions {
	if load := opts.Load; r.Project != "" && !m.projectIsThere(r) {
		opts.Load = func(string) (config.File, error) { return load("") }
	}
	return opts
}

// checkReplaced refuses to start a sandbox that would reach into another project,
// by way of a vault or a folder that lay in its own.
func (m *Manager) checkReplaced(r record) error {
	if !exists(r.Project) || m.projectIsThere(r) {
		return nil
	}
	for _, path := range r.hostPaths() {
		if within(*path, r.Project) {
			err := fmt.Errorf("%s uses %s, but another project is at %s now", r.Name, *path, r.Project)
			return hint.With(err, "run `sandbox status` where its own project has gone; or rename the other one while you use %s", r.Name)
		}
	}
	return nil
}

// hostPaths are the folders of the host that r uses besides its project.
func (r *record) hostPaths() []*string {
	paths := []*string{&r.Memory.Dir, &r.Memory.Remote}
	for i := range r.Mounts {
		paths = append(paths, &r.Mounts[i].Host)
	}
	for i := range r.ReadOnly {
		paths = append(paths, &r.ReadOnly[i].Source)
	}
	for i := range r.Tools {
		paths = append(paths, &r.Tools[i].Dir)
	}
	return paths
}

// followProject returns r with the paths that lay in its project as they are
// since that has moved. The registry is the only file that a move has to change.
func (r record) followProject(home string) record {
	if r.Project == "" {
		return r
	}
	known := projects.Registry{Home: home}
	if r.ProjectKey != "" && !known.Has(r.ProjectKey) {
		r.ProjectKey = "" // the registry is lost, so the path is all there is
	}
	from, to := r.Project, known.Where(r.projectKey())
	if to == "" || to == from {
		return r
	}
	r.ProjectKey, r.Project = r.projectKey(), to
	r.Mounts, r.ReadOnly, r.Tools = slices.Clone(r.Mounts), slices.Clone(r.ReadOnly), slices.Clone(r.Tools)
	for _, path := range r.hostPaths() {
		if within(*path, from) {
			*path = filepath.Join(to, strings.TrimPrefix(*path, from))
		}
	}
	return r
}
