package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// list looks at all of the project unless only is set.
func (p Project) list(ctx context.Context, only filetree.Scope, keptOut []filetree.File) (filetree.Listing, error) {
	if err := p.checkPlace(); err != nil && only == nil {
		return filetree.Listing{}, err
	}
	rules, outer := p.rules()
	w, top := &filetree.Walker{Dir: p.Dir, Rules: p.hideRules(), Only: only}, filetree.NewTopDir(rules)
	for _, f := range keptOut {
		if f.Stamp != flagSealed {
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
	return w.Walk(ctx, top)
}

// rules returns what a guest must be told to list its files as the host would,
// and the work tree of which the project is a part, if it is.
func (p Project) rules() (wire.SurveyRequest, git.WorkTree) {
	rules := wire.SurveyRequest{Hide: p.Hide, Include: p.Include}
	outer, ok := git.WorkTreeAround(p.Dir)
	// A repository of dotfiles says nothing of the projects in a home directory.
	if !ok || outer.Top == p.Dir || (Project{Dir: outer.Top}).checkPlace() != nil {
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
