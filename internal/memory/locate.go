package memory

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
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

// checkout is a git work tree around a vault.
type checkout struct {
	top       string
	gitDir    string // its own
	commonDir string // that of all the repository's work trees
}

func checkoutAround(dir string) (c checkout, ok bool) {
	if c.top = nearest(dir, func(d string) bool { return exists(filepath.Join(d, ".git")) }); c.top == "" {
		return c, false
	}
	c.gitDir = filepath.Join(c.top, ".git")
	c.gitDir = cmp.Or(readPointer(c.gitDir, "gitdir:"), c.gitDir)
	c.commonDir = cmp.Or(readPointer(filepath.Join(c.gitDir, "commondir"), ""), c.gitDir)
	return c, exists(filepath.Join(c.commonDir, "HEAD"))
}

// relative returns a path inside c as git names it.
func (c checkout) relative(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, c.top), "/")
}

// readPointer returns the path that one of git's one-line files names, or "".
func readPointer(file, prefix string) string {
	data, _ := os.ReadFile(file)
	path, ok := strings.CutPrefix(string(data), prefix)
	if path = strings.TrimSpace(path); !ok || path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return realPath(path)
}

// inMainWorkTree returns the counterpart of dir that a repository's linked work
// trees share. A bare repository has no main one, and stands in for it.
func inMainWorkTree(dir string) string {
	c, ok := checkoutAround(dir)
	// Only a work tree that the repository knows of counts: an unpacked archive can claim anything.
	if !ok || c.gitDir == c.commonDir || filepath.Dir(filepath.Dir(c.gitDir)) != c.commonDir ||
		readPointer(filepath.Join(c.gitDir, "gitdir"), "") != filepath.Join(c.top, ".git") {
		return dir
	}
	return filepath.Join(strings.TrimSuffix(c.commonDir, "/.git"), c.relative(dir))
}
