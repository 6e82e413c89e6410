package git

import (
	"cmp"
	"fmt"
	"os"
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
	refs, err := readRefs(r.gitPath(""))
	for other := range refs {
		if other != ref && strings.HasPrefix(other, headsPrefix) {
			return hint.With(fmt.Errorf("%s is on the branch %s, one of several that could be the shared one", r.Dir, current), "%s", choose)
		}
	}
	return err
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
