package workspace

import (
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
