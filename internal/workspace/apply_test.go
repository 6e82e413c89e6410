package workspace

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

func TestApplyBringsEveryKindOfChange(t *testing.T) {
	p := newRepoPair(t, `mkdir dir empties; echo '*.o' >.gitignore; for f in text mode gone dir/x file empties/x tolink private; do echo 1 >$f; done; chmod 600 private`)
	p.guest.sh(`echo 2 >text; echo 2 >private; chmod +x mode; rm -r gone dir file empties tolink; echo 2 >dir; mkdir file; echo 2 >file/x
		ln -s text tolink; head -c 5000000 /dev/urandom >big; touch a.o`)
	p.applies("modified text", "text")
	p.applies("deleted dir/x|deleted empties/x|deleted file|deleted gone|added big|added dir|added file/x|modified mode|modified private|modified tolink")
	p.guest.sh("rm a.o")
	p.agree()
	p.host.wants("stat -c %a private; test ! -e empties", "600")
	p.isClean()
	before := p.calls
	if p.sync(); p.calls != before {
		t.Error("what was applied was sent back")
	}
}

func TestApplyMergesOrKeepsBoth(t *testing.T) {
	p := newRepoPair(t, "for f in merged clash lost kept same; do seq 9 >$f; done; printf '\\0' >binary; printf '\\0' >mode")
	p.host.sh("seq 9 >untracked")
	p.sync()
	p.host.sh("sed -i 1s/.*/host/ merged untracked clash kept; echo >>binary; echo >>mode; rm lost; echo x >same; echo host >new; echo host >way")
	p.guest.sh("sed -i 9s/.*/guest/ merged untracked lost; sed -i 1s/.*/guest/ clash; echo g >>binary; chmod +x mode; rm kept; echo x >same; echo guest >new; mkdir way; echo guest >way/x")
	done := p.applies("conflict kept|conflict binary|conflict clash|conflict lost|merged merged|merged mode|conflict new|merged untracked|conflict way/x")
	p.host.wants("head -qn1 merged untracked clash kept new way; tail -qn1 merged untracked; test -x mode; wc -c <mode", "host|host|host|host|host|host|guest|guest|2")
	host, guest := p.host.files(), p.guest.files()
	for _, f := range done.Files {
		if f.Result == Conflict && host[f.Copy] != guest[f.Path] {
			t.Errorf("%s has %q, not the guest's %s", f.Copy, host[f.Copy], f.Path)
		}
	}
	p.isClean()
	p.sync()
	p.agree()
}

func TestDiffIsAPatchThatGitTakes(t *testing.T) {
	p := newRepoPair(t, "seq 50 >long; printf x >bare; echo 1 >gone; echo 1 >mode; echo 1 >tolink; echo 1 >'sp ace'; echo 1 >mine")
	p.host.sh("echo 1 >dirty; echo 2 >>long")
	p.sync()
	p.host.sh("cp -a . ../judge; echo 2 >mine")
	p.guest.sh(`sed -i '3d; 40s/.*/++ x/' long; printf y >bare; rm gone tolink; ln -s long tolink; chmod +x mode; echo 2 >'sp ace'; echo 2 >>dirty
		touch empty; printf '\377\r\n' >"$(printf 'odd\n"\351')"`)
	var patch, counts string
	_, err := p.Diff(t.Context(), nil, func(f Patch) error {
		if patch += f.Text; f.Path == "long" {
			counts = fmt.Sprint(f.Insertions, f.Deletions)
		}
		return nil
	})
	check(t, err)
	judge := side{t, p.host.dir + "/../judge"}
	check(t, os.WriteFile(judge.dir+"/.git/patch", []byte(patch), 0o644))
	judge.sh("git apply .git/patch")
	judge.dir = judge.sh("pwd -P")
	if !maps.Equal(judge.files(), p.guest.files()) || counts != "1 2" {
		t.Errorf("counts are %s, and git made\n%q\nof\n%s", counts, judge.files(), patch)
	}
}

func TestASlowReaderOfADiffHoldsUpNoSync(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh("rm a")
	p.host.sh("touch b")
	_, err := p.Diff(t.Context(), nil, func(Patch) error { p.sync(); return nil })
	check(t, err)
	p.guest.holds("b")
}

func TestAWreckedRepositoryKeepsNoFileFromComingHome(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh("echo 2 >a; git commit -qam two; echo [ | tee .git/index >.git/config")
	if _, err := p.Apply(t.Context(), nil); err == nil {
		t.Error("the commit was passed over in silence")
	}
	p.host.wants("cat a", "2")
}

func TestACopyOfTheStateGoesWithACopyOfTheDisk(t *testing.T) {
	p := newPair(t)
	p.host.sh("seq 9 >a")
	p.sync()
	p.guest.sh("sed -i 9s/.*/guest/ a; cp -a . ../saved")
	check(t, CopyState(p.State, p.State+"-saved"))
	p.guest.sh("seq 9 >a")
	p.host.sh("sed -i 1s/.*/host/ a; touch b")
	p.sync()

	p.State, p.guest.dir = p.State+"-saved", p.guest.sh("cd ../saved; pwd")
	p.applies("merged a")
	p.host.wants("ls; sed -n '1p; 9p' a", "a|b|host|guest")
}

// lie makes the guest claim these files, each of which holds "x".
func (p *pair) lie(files ...filetree.File) {
	services := wire.Mux{}
	wire.Survey.Handle(services, func(s *wire.Stream, _ wire.SurveyRequest) (wire.Surveyed, error) {
		l := protocol.NewConn(s)
		_, _ = filetree.ReadList(l.In, filetree.MaxListed)
		return wire.Surveyed{}, l.SendList(files)
	})
	wire.Fetch.Handle(services, func(s *wire.Stream, _ wire.FetchRequest) (wire.None, error) {
		l := protocol.NewConn(s)
		asked, _ := filetree.ReadList(l.In, filetree.MaxListed)
		for _, f := range asked {
			_ = l.SendHeader(filetree.Stat{File: f})
			_ = l.SendContent(strings.NewReader("x"), 1, func() bool { return true })
		}
		return wire.None{}, l.Out.Flush()
	})
	p.Guest = func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			services.Answer(theirs)
		}()
		return ours, nil
	}
}

func claim(path string) filetree.File {
	return filetree.File{Path: path, Entry: git.Entry{Mode: filemode.Regular, ID: git.BlobID([]byte("x"))}, Size: 1}
}

func TestAGuestWritesOnlyWhereItMay(t *testing.T) {
	p := newPair(t)
	p.Hide, p.Private = []string{"private/"}, []string{p.host.dir + "/notes"}
	p.host.sh(`git init -q --separate-git-dir .bare; touch sandbox.toml; echo secret >.env; ln -s .bare/hooks inside; ln -s .. outside
		mkdir -p memory/.git/sandbox; touch memory/.git/sandbox/vault.json`)
	p.sync()
	before := side{t, p.host.dir + "/.bare"}.files()
	refused := []string{"", "../escape", ".Git/config", ".bare/hooks/pre-push", ".sandbox-incoming/x", "/abs", "NOTES/n", "a/../../b", "bare/HEAD", "memory/n", "nul\x00", "private/x", "sub/.git/config"}
	files := []filetree.File{{Path: "sandbox.toml"}, claim(".env"), claim("inside/pre-commit"), claim("outside/escape")}
	for _, path := range refused {
		files = append(files, claim(path))
	}
	slices.SortFunc(files, filetree.ByPath)
	p.lie(files...)
	refused = slices.Sorted(slices.Values(append(refused, "sandbox.toml")))
	p.applies("conflict .env|conflict inside/pre-commit|conflict outside/escape|refused " + strings.Join(refused, "|refused "))
	p.host.wants("cat .env sandbox.toml; test ! -e ../escape", "secret")
	if !maps.Equal(before, side{t, p.host.dir + "/.bare"}.files()) {
		t.Error("it wrote to git's directory")
	}
	for _, out := range []string{"inside/x", "outside/x", ".bare/x", "notes/x"} {
		p.lie(claim(out))
		if done, err := p.Output(t.Context(), []string{out}); err == nil && done.Files[0].Result != Conflict {
			t.Errorf("the output %s gave %+v", out, done)
		}
	}
	p.host.sh("test ! -e ../x; test ! -e .bare/x; test ! -e .bare/hooks/x; test ! -e notes/x")
}

func TestWhatAGuestSendsIsBounded(t *testing.T) {
	huge, device := claim("a"), claim("a")
	huge.Size, device.Mode = filetree.MaxBytes+1, 0o60644
	for name, files := range map[string][]filetree.File{
		"huge": {huge}, "device": {device}, "twice": {claim("a"), claim("a")}, "long": {claim(strings.Repeat("a/", filetree.MaxPath))},
		"many": make([]filetree.File, filetree.MaxFiles+1),
	} {
		p := newPair(t)
		p.lie(files...)
		if _, err := p.Apply(t.Context(), nil); err == nil {
			t.Errorf("%s was accepted", name)
		}
		p.host.wants("ls -A", "")
	}
}
