package memory

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/store"
)

// DefaultDir is the name of a project's vault.
const DefaultDir = "memory"

// ErrLinked reports a link in the usual place of a project's vault.
var ErrLinked = errors.New("is a symbolic link")

// Locate returns the place of the vault for a command that runs in cwd: dir if
// that is not "", else the vault around cwd, else the project's. There need not
// be a vault there. It calls load for the project's trusted settings.
func Locate(cwd, dir string, load func(project string) (config.File, error)) (Place, error) {
	cwd = realPath(cwd)
	if dir != "" && !filepath.IsAbs(dir) {
		dir = filepath.Join(cwd, dir)
	}
	// A vault is not a project, and an agent's sandbox.toml in there means nothing.
	if around := nearest(cwd, IsVault); around != "" {
		dir, cwd = cmp.Or(dir, around), filepath.Dir(around)
	}
	project, err := config.FindProject(cwd)
	if err != nil {
		return Place{}, err
	}
	file, err := load(project)
	if err != nil {
		return Place{}, err
	}
	shared := inMainWorkTree(cmp.Or(project, cwd))
	file.Path = filepath.Join(shared, config.FileName)
	own := file.Resolve(cmp.Or(file.Memory.Dir, DefaultDir))
	if dir == "" && file.Memory.Dir == "" && exists(own) && realPath(own) != own {
		// A cloned repository can hold a link to some other vault of the user's.
		return Place{}, hint.With(fmt.Errorf("%s %w", own, ErrLinked), "name the vault with --dir, or as dir under [memory] in %s", config.FileName)
	}
	place := Place{Dir: realPath(cmp.Or(dir, own))}
	// The project's remote is no place for a vault from elsewhere.
	if place.Dir == realPath(own) || file.Memory.Dir == "" && within(shared, place.Dir) {
		place.Remote, place.S3 = file.Memory.Remote, store.Options{Profile: file.Memory.Profile, Endpoint: file.Memory.Endpoint}
		if place.Remote != "" && !strings.Contains(place.Remote, ":") {
			place.Remote = file.Resolve(place.Remote)
		}
	}
	return place, nil
}

// realPath returns an absolute path without links, as far as it exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// nearest returns the first of dir and its parents that fits, or "".
func nearest(dir string, fits func(string) bool) string {
	for ; !fits(dir); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return dir
}

// inMainWorkTree returns the counterpart of dir that a repository's linked work
// trees share. A bare repository has no main one, and stands in for it.
func inMainWorkTree(dir string) string {
	w, ok := git.WorkTreeAround(dir)
	if !ok || !w.IsLinked() {
		return dir
	}
	return filepath.Join(strings.TrimSuffix(w.CommonDir, "/.git"), w.Relative(dir))
}
