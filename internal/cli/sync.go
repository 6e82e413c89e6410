package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/workspace"
)

// syncInfo is the outcome of sync. Scripts depend on its JSON.
type syncInfo struct {
	Sent      int               `json:"sent"`
	Joined    []string          `json:"joined"`
	Conflicts []string          `json:"conflicts"`
	Held      []string          `json:"held"`
	Apart     []workspace.Apart `json:"apart"`
}

func newSyncCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync [NAME]",
		Short: "Bring your commits and edits into a sandbox's work",
		Long: `Bring your commits and edits into a sandbox that does not follow you by itself:
one with work of its own, or with --sync manual.

git in the sandbox merges your commits into its work, or rebases that if you
have rewritten history. A conflict is left there as git leaves it, and the exit
status is 1.`,
		Example: "  git pull && sandbox sync\n  sandbox sync try-a",
	}
	return a.onNamed(a.reviewCommand(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		done, err := s.Sync(ctx)
		info := syncInfo{done.Sent, listOf(done.Joined), listOf(done.Conflicts), listOf(append(done.Held, done.Open...)), listOf(done.Apart)}
		switch {
		case (err == nil || done.Held != nil) && asJSON(a, info):
		case len(done.Joined) > 0 && len(done.Conflicts) == 0:
			a.ui.Notef("Brought %s into the work of %s.", done.Joined[0], s.Name())
		case err == nil && done.Sent > 0:
			a.ui.Notef("Sent %s to %s.", ui.Count(done.Sent, "file"), s.Name())
		case err == nil:
			a.ui.Notef("%s is up to date.", s.Name())
		}
		return err
	})
}
