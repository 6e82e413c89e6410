package workspace

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sandbox/sandbox/internal/hint"
)

func TestSyncCopiesWhatGitWould(t *testing.T) {
	for _, version := range []string{"2", "4"} {
		p := newPair(t)
		p.host.sh(`git init -q; mkdir -p build/deep src/gen a.b a "sp ace"
			printf 'build/\n*.log\n!keep.log\n/top\n' >.gitignore; echo 'gen/' >src/.gitignore
			echo '*.mine' >>.git/info/exclude; mkdir -p ~/.config/git; echo '*.swp' >~/.config/git/ignore
			touch build/out build/deep/forced build/deep/other x.log keep.log top src/top src/gen/g a.b/c a/c a-c f.mine f.swp "sp ace/é" gone
			printf '#!/bin/sh\n' >run; chmod +x run; ln -s /etc/passwd link; mkfifo pipe
			git add -f build/deep/forced gone; rm gone; git update-index --index-version ` + version)
		p.sync()
		p.guest.holds(strings.ReplaceAll(p.host.sh("git -c core.quotepath=off ls-files -co --exclude-standard | grep -vx gone | LC_ALL=C sort"), "\n", " "))
		p.guest.wants("./run; readlink link; git status --short", strings.ReplaceAll("/etc/passwd\n"+p.host.sh("git status --short"), "\n", "|"))
		p.isClean()
	}
}

func TestSyncSendsChangesAndSparesTheGuests(t *testing.T) {
	p := newRepoPair(t, "mkdir dir; for f in mine theirs both dropped rescued dir/x mode; do echo 1 >$f; done")
	p.guest.sh("echo guest >theirs; echo guest >both; echo guest >rescued; echo guest >new")
	p.host.sh("echo 2 >mine; echo 2 >both; rm -r dropped rescued dir; echo file >dir; chmod +x mode; echo 2 >new")
	if held := fmt.Sprint(p.sync().Held); held != "[both new rescued]" {
		t.Errorf("held %s", held)
	}
	p.guest.wants("test -x mode; grep . *", "both:guest|dir:file|mine:2|mode:1|new:guest|rescued:guest|theirs:guest")

	p.guest.sh("git checkout -q both")
	p.sync()
	p.guest.wants("cat both", "2")
}

func TestSyncCallsNoGuestWhenNothingChanged(t *testing.T) {
	p := newRepoPair(t, "echo 1 >old; touch -d 2001-01-01 old; echo 1 >fresh")
	p.host.sh("touch -d 2002-01-01 old; git status")
	before := p.calls
	if p.sync(); p.calls != before {
		t.Error("it called the guest")
	}
	p.host.sh("echo 2 >old; touch -d 2002-01-01 old")
	p.sync()
	p.guest.wants("cat old", "2")
}

// meddler acts once the guest has said what it has, before any content is sent.
type meddler struct {
	net.Conn
	act func()
}

func (m meddler) Read(p []byte) (int, error) {
	defer m.act()
	return m.Conn.Read(p)
}

func TestEditsDuringASync(t *testing.T) {
	p := newRepoPair(t, "for f in grows shrinks raced doomed; do echo 1 >$f; done")
	p.host.sh("for f in grows shrinks raced new gone; do echo 222 >$f; done; rm doomed")
	act := sync.OnceFunc(func() {
		p.host.sh("echo 3 >>grows; echo 3 >shrinks; rm gone")
		p.guest.sh("for f in raced doomed new; do echo guest >$f; done")
	})
	p.wrap = func(c net.Conn) net.Conn { return meddler{c, act} }
	if held := fmt.Sprint(p.sync().Held); held != "[doomed new raced]" {
		t.Errorf("held %s", held)
	}
	p.guest.wants("grep . *", "doomed:guest|grows:222|grows:3|new:guest|raced:guest|shrinks:3")
}

func TestOnlyTheFirstCopyKeepsTimes(t *testing.T) {
	p := newRepoPair(t, "echo 1 >in; touch -d 2001-01-01 in")
	p.guest.wants("date -r in +%Y; touch -d 2010-01-01 out", "2001")
	p.host.sh("echo 2 >in; touch -d 2002-01-01 in")
	p.sync()
	p.guest.sh("test in -nt out")
}

const key = `printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\n%064d\n' 0`

func TestSecretsStayOut(t *testing.T) {
	p := newPair(t)
	p.Hide, p.Include = []string{"private/**", "*.db"}, []string{".env.test", "dist/keep", "private/ok", "conf"}
	p.Private = []string{p.host.dir + "/notes"}
	p.host.sh(`git init -q; mkdir -p private dist conf notes memory/.git/sandbox .envs; printf 'dist\n.env\n' >.gitignore
		touch .env.example private/a private/ok data.db; ` + key + ` >fixture.pem; git add -A; git commit -qm first
		touch .env .env.local .env.test .envs/prod dist/keep dist/no conf/.env conf/app notes/n memory/m memory/.git/sandbox/vault.json cert.p12
		` + key + ` >deploy; printf '{"k": "-----BEGIN PRIVATE KEY-----\\n%064d"}' 0 >gcp.json
		echo 'const header = "-----BEGIN PRIVATE KEY-----"' >pem.go`)
	const want = "[{.env environment file} {.env.local environment file} {.envs/ environment file} {cert.p12 private key} {conf/.env environment file} " +
		"{data.db hide pattern} {deploy private key} {gcp.json private key} {memory/ memory vault} {private/a hide pattern}]"
	if got := fmt.Sprint(p.sync().Hidden); got != want {
		t.Errorf("hid %s", got)
	}
	p.guest.holds(".env.example .env.test .gitignore conf/app dist/keep fixture.pem pem.go private/ok")
	p.guest.wants("git status --short --untracked-files=no", "")
	p.isClean()

	p.Include = nil
	p.host.sh(key + " >pem.go")
	p.sync()
	p.guest.holds(".env.example .gitignore conf/app fixture.pem")
}

func TestAGuestCannotDrawOutASecretByNamingIt(t *testing.T) {
	p := newRepoPair(t, "touch a")
	p.guest.sh("echo sample >.env")
	p.applies("added .env")
	p.host.sh("echo secret >.env")
	p.sync()
	p.guest.wants("cat .env", "sample")
}

func TestAProjectInsideAWorkTree(t *testing.T) {
	p := newPair(t)
	p.host.sh(`git init -q; mkdir -p apps/web/out; echo 'out/' >.gitignore; echo '/web/*.tmp' >apps/.gitignore; cd apps/web
		echo 1 >main; touch out/x out/forced a.tmp; git add -f main out/forced`)
	p.Dir += "/apps/web"
	p.sync()
	p.guest.wants("ls -A . out; touch out/y b.tmp; echo 2 >main", ".:|main|out||out:|forced")
	p.applies("modified main")
}

func TestRefusals(t *testing.T) {
	p := newPair(t)
	p.host.sh("truncate -s 5G huge")
	if err := p.Check(t.Context()); err == nil || !strings.Contains(hint.Of(err), ".gitignore") {
		t.Errorf("a huge project gives %v", err)
	}
	p.Hide = []string{"huge"}
	check(t, p.Check(t.Context()))

	p.host.sh("git init -q; touch a; git add a; git update-index --split-index")
	if err := p.Check(t.Context()); !strings.Contains(hint.Of(err), "--no-split-index") {
		t.Errorf("a split index gives %v", err)
	}
	if err := (Project{Dir: os.Getenv("HOME"), Getenv: os.Getenv}).Check(t.Context()); err == nil || !strings.Contains(err.Error(), "home directory") {
		t.Errorf("a home gives %v", err)
	}
}
