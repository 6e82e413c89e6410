package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
)

// byFlag adds --by, whose help begins with lead.
func (m *memoryCmd) byFlag(cmd *cobra.Command, by *string, lead string) {
	cmd.Flags().StringVar(by, "by", "", lead+" the sandbox, agent or person with this `name`")
	completeFlags(cmd, func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		writers, _ := withVault(cmd.Context(), m, (*memory.Vault).Writers)
		for i, name := range writers {
			writers[i] = ui.Clean(name)
		}
		return writers, cobra.ShellCompDirectiveNoFileComp
	}, "by")
}

func (m *memoryCmd) completeCommits(cmd *cobra.Command, _ []string, _ string) (commits []string, _ cobra.ShellCompDirective) {
	latest, _ := withVault(cmd.Context(), m, func(v *memory.Vault) ([]memory.Revision, error) {
		return v.Log(cmd.Context(), memory.LogOptions{Limit: 20})
	})
	for _, r := range latest {
		subject, _, _ := strings.Cut(r.Message, "\n")
		commits = append(commits, r.Commit[:8]+"\t"+ui.Clean(subject))
	}
	return commits, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (m *memoryCmd) diffCmd() *cobra.Command {
	var by string
	cmd := &cobra.Command{
		Use:   "diff [COMMIT [COMMIT]]",
		Short: "Show pending edits, a commit, or what one writer changed",
		Long: `Show the pending edits, what a commit changed, or what leads from one commit to
another. With --by, show all that a writer changed and that still stands.`,
		Example: "  sandbox memory diff\n  sandbox memory diff 5119cc07\n  sandbox memory diff --by scraper",
		Args:    between(0, 2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if by != "" && len(args) > 0 {
				return hint.With(usagef("--by takes the place of commits"), "give one or the other")
			}
			return nil
		},
		ValidArgsFunction: m.completeCommits,
	}
	m.byFlag(cmd, &by, "show the changes of")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) (patches []memory.Patch, err error) {
		if by != "" {
			patches, err = v.DiffBy(ctx, by)
		} else {
			patches, err = v.Diff(ctx, args...)
		}
		for i := range patches {
			if m.json.isOn || ui.IsTerminal(m.ui.Out) {
				patches[i].Text = text.Readable(patches[i].Text)
			}
			if !m.json.isOn {
				err = cmp.Or(err, m.printPatch(patches[i].Text))
			}
		}
		return patches, err
	}, func(patches []memory.Patch) {
		if len(patches) == 0 {
			m.ui.Notef("No changes.")
		}
	})
}

func (m *memoryCmd) revertCmd() *cobra.Command {
	var options memory.RevertOptions
	var noPush bool
	cmd := &cobra.Command{
		Use:   "revert [COMMIT...]",
		Short: "Undo commits, or all that one writer did, and push",
		Long: `Undo commits in a new one, and keep what others have written since. With --by,
undo all that a sandbox, an agent or a person has written.

The vault is pulled first and pushed after, so every clone and sandbox follows.
History keeps what was undone, and reverting the revert brings it back.`,
		Example: "  sandbox memory revert 5119cc07\n  sandbox memory revert --by scraper --dry-run",
		Args:    cobra.ArbitraryArgs,
		PreRunE: func(_ *cobra.Command, args []string) error {
			if options.Commits = args; (options.By == "") == (len(args) == 0) {
				return hint.With(usagef("give either commits or --by"), "`sandbox memory log` lists the commits, and who made each")
			}
			return nil
		},
		ValidArgsFunction: m.completeCommits,
	}
	m.byFlag(cmd, &options.By, "undo the commits of")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "list what would change, and change nothing")
	cmd.Flags().BoolVar(&noPush, "no-push", false, "neither pull before nor push after")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, _ []string) (sandbox.Reverted, error) {
		if noPush {
			return sandbox.Revert(ctx, v, options, nil)
		}
		syncing, finish := m.attended(ctx, "Reverting", memory.SyncOptions{})
		defer finish()
		return sandbox.Revert(ctx, v, options, &syncing)
	}, func(r sandbox.Reverted) { m.renderReverted(r, options.DryRun) })
}

func (m *memoryCmd) renderReverted(r sandbox.Reverted, dryRun bool) {
	rows := make([][]ui.Cell, len(r.Changes))
	for i, c := range r.Changes {
		rows[i] = []ui.Cell{{Text: c.Kind, Tone: ui.Quiet}, {Text: c.Path}}
	}
	m.ui.Table(nil, rows)
	for _, path := range r.Review {
		m.ui.Warnf("look at %s: others have since rewritten or built on those lines, and their version stays", path)
	}
	switch count := ui.Count(len(r.Commits), "commit"); {
	case len(r.Changes) == 0:
		m.ui.Notef("Nothing is left to undo.")
	case dryRun:
		m.ui.Notef("That would undo %s. Nothing was changed.", count)
	case r.Pushed != "":
		m.ui.Notef("Undid %s as %.8s, and pushed that to %s.", count, r.Head, r.Pushed)
	default:
		m.ui.Notef("Undid %s as %.8s.", count, r.Head)
	}
}
