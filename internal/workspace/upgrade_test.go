package workspace

import (
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// A baseline of format 1 has no base. Its guest may have a frozen HEAD among the files of the host's later commits.
func TestABaselineOfFormat1IsMigrated(t *testing.T) {
	p := newRepoPair(t, "seq 9 | tee a >b")
	p.guest.sh("echo fix >>a; git commit -qam fix")
	p.host.sh("echo later | tee -a b >c; git add -A; git commit -qm later; cp b c ../guest")
	p.guest.sh("git add -A; git commit -qm all")
	p.host.sh("sed -i s/later/latest/ b; git commit -qam latest; cp b ../guest")
	b := expect.Must(p.load())
	b.files = filetree.Amend(b.files, []filetree.File{p.look("b"), p.look("c")})
	head := struct {
		filetree.Header
		Histories map[string]string `json:"histories"`
		Taken     []string          `json:"taken"`
	}{filetree.Header{Version: 1}, b.Histories, []string{p.guest.sh("git commit-tree -m taken HEAD^{tree} | tee .git/refs/heads/taken")}}
	expect.OK(t, filetree.SaveLists(p.stateFile(baselineName), &head, b.files, nil, nil))

	p.guest.sh("git checkout -q b; git rm -q c")
	p.follows(OwnWork)
	p.fetches("sandbox/box")
	p.host.wants("git diff --name-only main...sandbox/box", "a")
	p.applies("modified a|reverted b|reverted c")
	p.integrates("")
	p.agree()
}

func (p *pair) look(path string) filetree.File {
	t := expect.Must(filetree.Open(p.Dir))
	defer t.Close()
	return expect.Must(t.StatAndHash(path)).File
}

func TestTheFixtureOfFormat2Opens(t *testing.T) {
	p := newPair(t)
	dir := p.host.sh("dirname $PWD")
	expect.OK(t, os.CopyFS(dir, os.DirFS("../../test/formats/testdata/workspace-2")))
	b := expect.Must(p.load())
	expect.Equal(t, filetree.Paths(b.files), []string{".gitignore", "a", "new"})
	expect.Equal(t, filetree.Paths(b.versionLog), []string{"a", "a", "new"})
	expect.Equal(t, len(b.Bases[""].Commit), 40)
	expect.Equal(t, len(b.Imported), 1)
	expect.Equal(t, filetree.Paths(p.loadExcluded()), []string{"local.db"})
	p.Guest = nil
	p.undoes("a|new", "")
	p.host.wants("ls; cat a", "a|local.db|first|mine")
}
