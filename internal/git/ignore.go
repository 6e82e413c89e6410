package git

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Patterns is the lines of .gitignore files, outermost first. go-git's
// matcher is not used, because there "!*/" takes in every file of every folder.
type Patterns []ignoreRule

type ignoreRule struct {
	dir, glob                  string
	negated, anchored, dirOnly bool
	// suffix is set for a glob such as "*.o". Most are of that form, which is quicker to match.
	suffix string
}

// with returns the rules followed by those in file, which apply below dir.
func (rules Patterns) with(file, dir string) Patterns {
	data, _ := os.ReadFile(file) // as in git, an unreadable list ignores nothing
	return rules.With(string(data), dir)
}

// With returns the rules followed by the lines of text, which apply below dir. dir is "" or
// ends in "/".
func (rules Patterns) With(text, dir string) Patterns {
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		r := ignoreRule{dir: dir, glob: strings.TrimRight(line, " \r\n")}
		if r.glob == "" || r.glob[0] == '#' {
			continue
		}
		if strings.HasSuffix(r.glob, `\`) {
			r.glob += " "
		}
		r.glob, r.negated = strings.CutPrefix(r.glob, "!")
		r.glob, r.dirOnly = strings.CutSuffix(r.glob, "/")
		if r.anchored = strings.Contains(r.glob, "/"); strings.HasSuffix(r.glob, "/**") {
			r.glob += "/*" // what is inside, not the folder itself
		}
		r.glob = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(r.glob, "/"))
		if rest, ok := strings.CutPrefix(r.glob, "*"); ok && !r.anchored && !strings.ContainsAny(rest, `*?[\`) {
			r.suffix = rest
		}
		rules = append(rules, r)
	}
	return rules
}

// Match reports whether the entry at p is ignored, given that its folder is not.
func (rules Patterns) Match(p string, isDir bool) bool {
	for _, r := range slices.Backward(rules) {
		if r.matches(p, isDir) {
			return !r.negated
		}
	}
	return false
}

func (r ignoreRule) matches(p string, isDir bool) bool {
	if r.dirOnly && !isDir {
		return false
	}
	if r.suffix != "" {
		return strings.HasSuffix(p, r.suffix)
	}
	subject := path.Base(p)
	if r.anchored {
		subject = p[len(r.dir):]
	}
	matched, _ := doublestar.Match(r.glob, subject)
	return matched
}

// NamesBelow reports whether a rule spells out a path that leads through dir.
func (rules Patterns) NamesBelow(dir string) bool {
	return slices.ContainsFunc(rules, func(r ignoreRule) bool {
		return r.anchored && !r.negated && strings.HasPrefix(r.dir+r.glob, dir+"/")
	})
}
