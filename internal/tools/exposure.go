package tools

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/spec"
)

// Exposure returns a path, or the project's variable, through which a guest could decide what the
// program of s runs. It returns "" if there is none. A guest can write to the project and to
// folders, which may be single files; trusted says that the user has accepted that risk for the project.
func Exposure(env config.Env, s spec.Tool, project string, trusted bool, folders []string) string {
	if len(s.Command) == 0 {
		return ""
	}
	if !trusted && strings.Contains(strings.Join(append(wordsOf(s), s.Dir), " "), spec.ProjectVariable) {
		return "$" + spec.ProjectVariable
	}
	inFolder := func(path string) bool {
		return slices.ContainsFunc(folders, func(dir string) bool { return within(path, dir) })
	}
	paths := pathsOf(env, s, project)
	for _, path := range paths {
		if inProject := within(path, project); inProject && !trusted || !inProject && inFolder(path) {
			return path
		}
	}
	search := searchPath(env, project)
	if at := slices.IndexFunc(search, inFolder); at >= 0 {
		return search[at]
	}
	// A single file may be a program on the PATH, or one that the tool reads in its directory.
	for _, file := range folders {
		holdsFile := func(dir string) bool { return within(dir+"/"+filepath.Base(file), file) }
		if info, err := os.Stat(file); err == nil && !info.IsDir() && (holdsFile(paths[0]) || slices.ContainsFunc(search, holdsFile)) {
			return file
		}
	}
	return ""
}

func wordsOf(s spec.Tool) []string {
	return slices.Concat(s.Command, slices.Sorted(maps.Values(s.Env)))
}

// pathsOf returns everything that the program could treat as a path, whether or not it exists yet:
// its directory, its words, and their parts, as in --config=PATH or a line of shell.
func pathsOf(env config.Env, s spec.Tool, project string) []string {
	home := env.Get("HOME")
	expand := strings.NewReplacer("${"+spec.ProjectVariable+"}", project, "${HOME}", home, "$HOME", home, "~/", home+"/").Replace
	dir := expand(s.Dir)
	paths := []string{dir}
	for _, word := range wordsOf(s) {
		parts := strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(" \t\n=:,;&|<>()'\"`", r) })
		for _, path := range append([]string{word}, parts...) {
			if path = expand(path); !filepath.IsAbs(path) {
				path = dir + "/" + path // Join would clean away "link/..", which the kernel follows
			}
			paths = append(paths, path)
		}
	}
	return paths
}

// searchPath returns PATH without the directories in the project, such as .venv and
// node_modules/.bin, since a guest can write to those.
func searchPath(env config.Env, project string) []string {
	return slices.DeleteFunc(filepath.SplitList(env.Get("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || within(dir, project) })
}

// within reports whether resolving an absolute path passes through dir, which may be "". Whoever
// can write to dir decides what the path leads to, even if it does not exist yet.
func within(path, dir string) bool {
	const maxLinks = 40 // as in Linux
	if actual, err := filepath.EvalSymlinks(dir); err == nil && dir != "" {
		dir = actual
	}
	at, rest := "/", strings.Split(path, "/")
	for links := 0; at != dir && len(rest) > 0 && links <= maxLinks; {
		next := filepath.Join(at, rest[0])
		target, err := os.Readlink(next)
		if rest = rest[1:]; err != nil {
			at = next
			continue
		}
		if links, rest = links+1, append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return at == dir
}
