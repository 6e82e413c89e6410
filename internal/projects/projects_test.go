package projects

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/expect"
)

const prelude = `
repo() { git init -q -b main "$1" && git -C "$1" commit -q --allow-empty -m "$2"; }
plain() { mkdir -p "$1" && echo "# $2" >"$1/sandbox.toml"; }
`

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", prelude+script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=T", "GIT_AUTHOR_EMAIL=t@example.com", "GIT_COMMITTER_NAME=T", "GIT_COMMITTER_EMAIL=t@example.com",
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestAKeyBelongsToAProjectAndNotToItsPath(t *testing.T) {
	if folderID(t.TempDir()) == "" {
		t.Skip("this filesystem does not say when a folder was made")
	}
	const clone = "repo up one; git clone -q up p"
	const linked = "repo main one; git -C main worktree add -q ../p"
	for name, tt := range map[string]struct {
		before, change string
		// others are asked first, so that each has its chance to take the key from heir.
		others []string
		heir   string
	}{
		"commits and a new remote":       {"git init -q p", "repo p one; git -C p remote add origin ../up", nil, "p"},
		"a rename":                       {"repo p one", "mv p q", nil, "q"},
		"a move, and another repository": {"repo p one", "mkdir far; mv p far/q; repo p two", []string{"p"}, "far/q"},
		"deleted, and another":           {"repo p one", "rm -rf p; repo p two", []string{"p"}, ""},
		"another history in the folder":  {"repo p one", "rm -rf p/.git; repo p two", []string{"p"}, ""},
		"a copy":                         {"repo p one", "cp -a p q", []string{"q"}, "p"},
		"a copy in its place":            {"repo p one", "mv p q; cp -a q p", []string{"p"}, "q"},
		"another filesystem":             {"repo p one", "cp -a p q; rm -rf p", nil, "q"},
		"a copy without times":           {"repo p one", "cp -r p q; rm -rf p", nil, "q"},
		"first commit, other filesystem": {"git init -q p", "repo p one; cp -a p q; rm -rf p", nil, "q"},
		"a fresh clone in its place":     {clone, "rm -rf p; git clone -q up p", nil, "p"},
		"a fresh clone, the old beside":  {clone, "mv p old; git clone -q up p", []string{"p"}, "old"},
		"a clone of a fork":              {clone, "git clone -q up fork; rm -rf p; git clone -q fork p", []string{"p"}, ""},
		"a linked work tree":             {linked, "git -C main worktree add -q ../q", []string{"main", "q"}, "p"},
		"a moved work tree":              {linked, "git -C main worktree move ../p ../q", []string{"main"}, "q"},
		"a removed work tree":            {linked, "git -C main worktree add -q ../q; git -C main worktree remove ../p", []string{"main", "q"}, ""},
		"a copied work tree":             {linked, "cp -a p q", []string{"q"}, "p"},
		"a work tree, its main moved":    {linked, "mv main other", []string{"other"}, "p"},
		"a plain folder, edited":         {"plain p one", "plain p edited", nil, "p"},
		"a plain folder, moved":          {"plain p one", "mv p q; plain p other", []string{"p"}, "q"},
		"a plain folder, far away":       {"plain p one", "cp -a p q; rm -rf p", nil, "q"},
		"a plain folder gets git":        {"plain p one", "repo p one", nil, "p"},
		"moved to another repository":    {"repo . one; plain p one", "repo other two; mv p other/p", []string{"other"}, "other/p"},
		"below the top, made anew":       {"repo . one; plain p one", "rm -r p; plain q two; plain p one", []string{".", "q"}, "p"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, dir := Registry{t.TempDir()}, t.TempDir()
			shell(t, dir, tt.before)
			key := expect.Must(g.Key(filepath.Join(dir, "p")))
			expect.Equal(t, key, FirstKey(filepath.Join(dir, "p")))
			shell(t, dir, tt.change)
			for _, other := range tt.others {
				other = filepath.Join(dir, other)
				if g.Find(other) == key || expect.Must(g.Key(other)) == key {
					t.Errorf("%s has taken the key", other)
				}
			}
			if heir := filepath.Join(dir, tt.heir); tt.heir != "" {
				expect.Equal(t, g.Find(heir), key)
				expect.Equal(t, g.Where(key), heir)
			}
		})
	}
}

func TestWithoutTimesOfBirthOnlyAnotherHistoryIsAnotherProject(t *testing.T) {
	old := fingerprint{IsRepo: true, Reflog: "one"}
	expect.Equal(t, old.isSameProject(old), true)
	expect.Equal(t, old.isSameProject(fingerprint{IsRepo: true, Reflog: "two"}), false)
	expect.Equal(t, fingerprint{Written: "early"}.isSameProject(fingerprint{Written: "late"}), true)
}

func TestCommandsAtOnceAgreeOnANewKey(t *testing.T) {
	g, dir := Registry{t.TempDir()}, t.TempDir()
	shell(t, dir, "repo p one")
	expect.Must(g.Key(dir + "/p"))
	shell(t, dir, "rm -rf p; repo p two")
	var keys [8]string
	var group errgroup.Group
	for i := range keys {
		group.Go(func() (err error) { keys[i], err = g.Key(dir + "/p"); return err })
	}
	expect.OK(t, group.Wait())
	for _, key := range keys {
		expect.Equal(t, key, g.Find(dir+"/p"))
	}
}

func TestARecordThatCannotBeReadStaysWithItsPath(t *testing.T) {
	for text, isRewritten := range map[string]bool{"{": true, `{"version": 99}`: false} {
		g, dir := Registry{t.TempDir()}, t.TempDir()
		key := expect.Must(g.Key(dir))
		expect.OK(t, os.WriteFile(g.file(key), []byte(text), 0o600))
		expect.Equal(t, expect.Must(g.Key(dir)), key)
		expect.Equal(t, string(expect.Must(os.ReadFile(g.file(key)))) != text, isRewritten)
	}
}
