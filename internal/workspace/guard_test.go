package workspace

import (
	"net"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestIncludeTakesNoMoreOfAnIgnoredRepository(t *testing.T) {
	p := newPair(t)
	p.Include = []string{"private/schema"}
	p.host.sh("git init -q; echo private/ >.gitignore; git init -q private; cd private; touch schema passwords; git add -A; git commit -qm x")
	p.sync()
	p.guest.wants("ls -A private", "schema")
	p.isClean()
}

func TestAGuestStartsNoProjectBelowTheTop(t *testing.T) {
	p := newRepoPair(t, "mkdir old gone; touch sandbox.toml old/sandbox.toml gone/sandbox.toml")
	p.guest.sh("mkdir -p api web/sandbox.toml; touch api/sandbox.toml web/sandbox.toml/x; echo >old/sandbox.toml; rm -r gone")
	p.applies("deleted gone/sandbox.toml|modified old/sandbox.toml|refused api/sandbox.toml|refused web/sandbox.toml/x")
}

func TestAFileThatTurnsIntoATrapIsRefused(t *testing.T) {
	p := newRepoPair(t, "touch sandbox.toml")
	p.guest.sh("echo >sandbox.toml")
	fetch := p.calls + 2
	p.wrap = func(conn net.Conn) net.Conn {
		if p.calls == fetch {
			p.guest.sh("ln -sf nowhere sandbox.toml")
		}
		return conn
	}
	p.applies("refused sandbox.toml")
	p.host.sh("test -f sandbox.toml")
}

func TestABareRepositoryIsNotTheGuestsToSteer(t *testing.T) {
	p := newRepoPair(t, "git init -q --bare --template= fixture")
	p.host.sh("git init -q --bare mirror")
	p.sync()
	p.guest.holds("fixture/HEAD fixture/config")
	p.guest.sh("mkdir mirror fixture/hooks; for f in mirror/x fixture/config fixture/commondir fixture/hooks/update fixture/packed-refs; do echo >>$f; done")
	p.applies("added fixture/packed-refs|refused fixture/commondir|refused fixture/config|refused fixture/hooks/update|refused mirror/x")
}

func TestOutputIsHeldToTheRulesOfApply(t *testing.T) {
	p := newRepoPair(t, "mkdir out; echo host >out/.env.example")
	p.Hide = []string{"*.db"}
	p.host.sh("cd out; echo host | tee .env a.db >old; git init -q --bare --template= mirror")
	p.guest.sh("cd out; mkdir bare mirror; for f in .env .env.example .env.new a.db old sandbox.toml bare/HEAD mirror/config; do echo guest >$f; done")
	p.Started = time.Now().Add(time.Second)
	p.outputs("modified out/.env.example|added out/.env.new|added out/old|refused out/.env|refused out/a.db|refused out/bare/HEAD|refused out/mirror/config|refused out/sandbox.toml", "out")
	for _, name := range []string{"out/sandbox.toml", "out/bare/HEAD", "out/mirror/config"} {
		_, err := p.Output(t.Context(), []string{name})
		expect.Error(t, err, "may not write to "+name)
	}
	p.host.wants("grep -rl guest out | LC_ALL=C sort", "out/.env.example|out/.env.new|out/old")
	p.outputs("added out/.env|added out/a.db", "out/.env", "out/a.db")
	p.host.wants("cat out/.env out/a.db", "guest|guest")
}
