package cli

import (
	"github.com/spf13/cobra"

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
	var opts reviewOptions
	cmd := &cobra.Command{
		Use:   "sync [NAME]",
		Short: "Bring your commits and edits into a sandbox's work",
		Long: `Bring your commits and edits into a sandbox that does not follow you by itself:
one with work of its own, or with --sync manual.

git in the sandbox merges your commits into its work, or rebases that if you
have rewritten history. A conflict is left there as git leaves it, and the exit
status is 1.`,
		Example: "  git pull && sandbox sync\n  sandbox sync try-a",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			up, err := opts.up.resolve(a)
			if err != nil {
				return err
			}
			done, err := m.Integrate(cmd.Context(), target.Name, up)
			switch {
			case opts.asJSON && (err == nil || done.Held != nil):
				info := syncInfo{done.Sent, listOf(done.Joined), listOf(done.Conflicts), listOf(append(done.Held, done.Open...)), listOf(done.Apart)}
				if failure := ui.JSON(a.ui, info); failure != nil {
					return failure
				}
			case len(done.Joined) > 0 && len(done.Conflicts) == 0:
				a.ui.Notef("Brought %s into the work of %s.", done.Joined[0], target.Name)
			case err == nil && done.Sent > 0:
				a.ui.Notef("Sent %s to %s.", ui.Count(done.Sent, "file"), target.Name)
			case err == nil:
				a.ui.Notef("%s is up to date.", target.Name)
			}
			return err
		},
	}
	opts.addTo(a, cmd, 1)
	return cmd
}
