package git

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

const headsPrefix = "refs/heads/"

// CheckBranch fails unless the branch that is checked out is the one that the vault
// shares. That is the first to exist of git's setting sandbox.branch, main and
// master, or else the only branch.
func (r *Repo) CheckBranch() error {
	ref, err := r.branch()
	if err != nil {
		return err
	}
	current := strings.TrimPrefix(ref, headsPrefix)
	choose := "`git config sandbox.branch " + current + "` there shares this one"
	for _, shared := range []string{r.chosenBranch(), "main", "master"} {
		if shared == current {
			return nil
		}
		if tip, _ := r.resolve(headsPrefix + shared); shared != "" && !tip.IsZero() {
			return hint.With(fmt.Errorf("%s is on the side branch %s, and only %s is shared", r.Dir, current, shared),
				"run `git switch %s` there, and merge what is ready; or %s", shared, choose)
		}
	}
	if slices.ContainsFunc(r.branches(), func(other string) bool { return other != current }) {
		return hint.With(fmt.Errorf("%s is on the branch %s, one of several that could be the shared one", r.Dir, current), "%s", choose)
	}
	return nil
}

// ShareBranch makes the branch that is checked out the shared one.
func (r *Repo) ShareBranch() error {
	ref, err := r.branch()
	current := strings.TrimPrefix(ref, headsPrefix)
	if err != nil || current == cmp.Or(r.chosenBranch(), "main") {
		return err
	}
	settings, err := os.ReadFile(r.gitPath("config"))
	if err != nil {
		return err
	}
	// A branch's name has no backslash or control character.
	settings = fmt.Appendf(settings, "\n[sandbox]\n\tbranch = \"%s\"\n", strings.ReplaceAll(current, `"`, `\"`))
	info, err := os.Stat(r.gitPath("config"))
	if err != nil {
		return err
	}
	return durable.WriteFile(r.gitPath("config"), settings, info.Mode().Perm())
}

func (r *Repo) chosenBranch() string {
	return readConfig(r.gitPath("config")).Section("sandbox").Option("branch")
}

// branches may list a name twice.
func (r *Repo) branches() (names []string) {
	_ = fs.WalkDir(os.DirFS(r.gitPath(headsPrefix)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".lock") {
			names = append(names, name)
		}
		return nil
	})
	packed, _ := os.ReadFile(r.gitPath("packed-refs"))
	for line := range strings.Lines(string(packed)) {
		if _, name, ok := strings.Cut(strings.TrimSpace(line), " "+headsPrefix); ok {
			names = append(names, name)
		}
	}
	return names
}
