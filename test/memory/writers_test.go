package memory_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestThirtyTwoWritersLeaveNoConflictCopy(t *testing.T) {
	t.Parallel()
	const list, chat = "knowledge/preferences/tools.md", "comms/chat/team.md"
	remote := memorytest.Directory(t)
	first := newVault(t, remote)
	memorytest.Write(t, first.dir, map[string]string{list: "---\nid: tools\n---\n- tea\n", chat: "# Team\n"})
	run(t, first.memory("init", "--remote", remote.URL))
	run(t, first.memory("push"))
	var writers []vault
	for range 32 {
		writers = append(writers, clone(t, remote))
	}
	var group errgroup.Group
	var lines []string
	for writer, v := range writers {
		var script strings.Builder
		for round := range 2 {
			text := fmt.Sprintf("of writer %d, round %d.", writer, round)
			lines = append(lines, "item "+text, "message "+text, "event "+text)
			fmt.Fprintf(&script, "echo '- item %[1]s' >>%s; echo 'message %[1]s' >>%[3]s; sandbox memory note 'event %[1]s'; sandbox memory push\n", text, list, chat)
		}
		group.Go(func() error { return attempt(v.command("sh", "-ec", "cd vault\n"+script.String())) })
	}
	memorytest.Check(t, group.Wait())
	holdsOnce(t, clone(t, remote), lines...)
}
