package git

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// Getenv looks up a variable of the user's, such as HOME, which says where git's settings are.
type Getenv func(name string) string

// Settings returns the user's git configuration as it applies in w, with the
// files that it includes. Of a key that is set twice, the last counts.
func (w WorkTree) Settings() *config.Config {
	files := []string{w.userFile("config"), w.expandHome("~/.gitconfig")}
	if global := w.getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = []string{global}
	}
	if w.getenv("GIT_CONFIG_NOSYSTEM") == "" {
		files = slices.Insert(files, 0, cmp.Or(w.getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	all := config.New()
	for _, file := range append(files, filepath.Join(w.CommonDir, "config"), filepath.Join(w.GitDir, "config.worktree")) {
		w.addSettings(all, file, 0)
	}
	return all
}

// User returns the user's git identity. A part that is not set is "".
func (w WorkTree) User() Identity {
	user := w.Settings().Section("user")
	return Identity{
		Name:  cmp.Or(w.getenv("GIT_AUTHOR_NAME"), user.Option("name")),
		Email: cmp.Or(w.getenv("GIT_AUTHOR_EMAIL"), user.Option("email")),
	}
}

// author is User with defaults, since a commit needs both parts.
func (w WorkTree) author() Identity {
	user := w.User()
	return Identity{Name: cmp.Or(user.Name, "sandbox"), Email: cmp.Or(user.Email, "sandbox@localhost")}
}

func (w WorkTree) addSettings(all *config.Config, file string, depth int) {
	const deepest = 10 // as in git
	for _, section := range readConfig(file).Sections {
		var included []string
		if section.IsName("include") {
			included = section.OptionAll("path")
		}
		to := all.Section(section.Name)
		to.Options = append(to.Options, section.Options...)
		for _, sub := range section.Subsections {
			if section.IsName("includeIf") && w.matchesCondition(sub.Name) {
				included = append(included, sub.OptionAll("path")...)
			}
			to := to.Subsection(sub.Name)
			to.Options = append(to.Options, sub.Options...)
		}
		for _, other := range included {
			if depth < deepest {
				w.addSettings(all, relativeTo(filepath.Dir(file), w.expandHome(other)), depth+1)
			}
		}
	}
}

// matchesCondition evaluates the gitdir conditions of includeIf, which people use to keep a
// second identity for work.
func (w WorkTree) matchesCondition(condition string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if pattern = w.expandHome(pattern); !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	dir := w.GitDir
	if kind == "gitdir/i" {
		kind, pattern, dir = "gitdir", strings.ToLower(pattern), strings.ToLower(dir)
	}
	matched, _ := doublestar.Match(pattern, dir)
	return kind == "gitdir" && matched
}

// Excludes returns the lines that git ignores in w besides those of its .gitignore files.
func (w WorkTree) Excludes() string {
	own, _ := os.ReadFile(filepath.Join(w.CommonDir, "info", "exclude"))
	return w.userRules("excludesfile", "ignore") + "\n" + string(own)
}

// userRules reads the file that a key of core names, or else the user's file of the usual name.
func (w WorkTree) userRules(key, usual string) string {
	text, _ := os.ReadFile(relativeTo(w.Top, cmp.Or(w.expandHome(w.Settings().Section("core").Option(key)), w.userFile(usual))))
	return string(text)
}

func (w WorkTree) userFile(name string) string {
	return filepath.Join(cmp.Or(w.getenv("XDG_CONFIG_HOME"), w.expandHome("~/.config")), "git", name)
}

func (w WorkTree) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return w.getenv("HOME") + "/" + rest
	}
	return path
}
