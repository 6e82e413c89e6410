package workspace

import (
	"net"
	"testing"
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
