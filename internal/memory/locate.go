package memory

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/objstore"
	"github.com/sandbox/sandbox/internal/spec"
)

// DefaultDir is the name of a project's vault.
const DefaultDir = "memory"

// ErrLinked reports a link in the usual place of a project's vault.
var ErrLinked = errors.New("is a symbolic link")

// Locate returns the vault's place for a command that runs in env.WorkDir. It takes
// the first of: dir, if not ""; the vault that contains the working directory; the
// project's vault, if the project has or names one; the user's vault. The vault need
// not exist. load returns the project's trusted settings.
func Locate(env config.Env, dir string, load func(project string) (config.File, error)) (Place, error) {
	cwd := realPath(env.WorkDir)
	if dir != "" && !filepath.IsAbs(dir) {
		dir = filepath.Join(cwd, dir)
	}
	// A vault is not a project, so ignore any sandbox.toml that an agent put inside it.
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
	users, err := UserPlace(env)
	if err != nil {
		return Place{}, err
	}
	if dir == "" && file.Memory.Dir == "" && file.Memory.Remote == "" && !IsVault(own) {
		dir = users.Dir
	}
	switch dir = realPath(cmp.Or(dir, own)); {
	case dir == users.Dir && (dir != realPath(own) || file.Memory.Remote == ""):
		return users, nil
	case dir == realPath(own) || file.Memory.Dir == "" && spec.Within(dir, shared):
		return placeIn(file, dir), nil
	default: // an unrelated vault must not use the project's remote
		return Place{Dir: dir}, nil
	}
}

// UserPlace returns the vault that the user's own settings give to all
// projects, or the zero Place.
func UserPlace(env config.Env) (Place, error) {
	file, err := env.LoadUser()
	if err != nil || file.Memory.Dir == "" {
		return Place{}, err
	}
	return placeIn(file, realPath(file.Resolve(file.Memory.Dir))), nil
}

// placeIn returns dir with the remote that file names.
func placeIn(file config.File, dir string) Place {
	place := Place{Dir: dir, Remote: file.Memory.Remote, S3: objstore.Options{Profile: file.Memory.Profile, Endpoint: file.Memory.Endpoint}}
	if place.Remote != "" && !strings.Contains(place.Remote, ":") {
		place.Remote = file.Resolve(place.Remote)
	}
	return place
}

// realPath resolves the symbolic links in the part of an absolute path that exists.
func realPath(path string) string {
	path = filepath.Clean(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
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

// inMainWorkTree maps a directory in a linked work tree to the same directory in the
// main work tree. A bare repository has no main work tree, so its own directory is used.
func inMainWorkTree(dir string) string {
	w, ok := git.WorkTreeAround(dir, nil)
	if !ok || !w.IsLinked() {
		return dir
	}
	return filepath.Join(strings.TrimSuffix(w.CommonDir, "/.git"), w.Relative(dir))
}
