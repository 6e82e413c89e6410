package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// list lists the whole project, or just the paths in only.
func (p Project) list(ctx context.Context, only filetree.Scope, excluded []filetree.File) (filetree.Listing, error) {
	if only == nil && p.holdsHome(p.Dir) {
		err := fmt.Errorf("the project is %s, which would give a sandbox your whole home directory", p.Dir)
		return filetree.Listing{}, hint.With(err, "run `sandbox init` in the folder that you mean")
	}
	rules, outer := p.surveyRequest()
	w, top := &filetree.Walker{Dir: p.Dir, Getenv: p.Getenv, Rules: p.hideRules(), Only: only}, filetree.NewTopDir(rules)
	for _, f := range excluded {
		if f.Stamp != flagEncrypted {
			w.OnceIgnored = append(w.OnceIgnored, f.Path)
		}
	}
	if rules.Prefix != "" {
		top.Repo = &filetree.Repo{Prefix: string(rules.Prefix), WorkTree: outer}
		for _, ignored := range rules.Outer[1:] {
			dir := string(ignored[0])
			top.Repo.AttributeRules = top.Repo.AttributeRules.With(filetree.ReadRules(filepath.Join(outer.Top, dir, ".gitattributes")), dir)
		}
		var err error
		if top.Tracked, err = top.Repo.ReadIndex(); err != nil {
			return filetree.Listing{}, err
		}
		w.Entered = append(w.Entered, top.Repo)
	}
	return p.watch.walk(ctx, w, top)
}

// surveyRequest returns the rules that a guest needs to list its files as the host does. If
// the project is inside a larger work tree, it returns that too.
func (p Project) surveyRequest() (wire.SurveyRequest, git.WorkTree) {
	rules := wire.SurveyRequest{Hide: p.Hide, Include: p.Include}
	outer, ok := git.WorkTreeAround(p.Dir, p.Getenv)
	// Ignore a repository at the home directory: it holds dotfiles, and is unrelated to the
	// projects below it.
	if !ok || outer.Top == p.Dir || p.holdsHome(outer.Top) {
		return rules, outer
	}
	prefix, _ := within(outer.Top, p.Dir)
	rules.Outer = [][2]wire.String{{"", wire.String(outer.Excludes())}}
	for name := range strings.SplitSeq(prefix, "/") {
		lines, _ := os.ReadFile(filepath.Join(outer.Top, string(rules.Prefix), ".gitignore"))
		rules.Outer = append(rules.Outer, [2]wire.String{rules.Prefix, wire.String(lines)})
		rules.Prefix += wire.String(name + "/")
	}
	return rules, outer
}
