package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/ui"
)

func (m *memoryCmd) commitCmd() *cobra.Command {
	var message string
	cmd := &cobra.Command{
		Use:     "commit",
		Short:   "Record every pending edit",
		Example: `  sandbox memory commit -m "How to deploy"`,
		Args:    between(0, 0),
	}
	cmd.Flags().StringVarP(&message, "message", "m", "", "what was learned (default: the names of the notes)")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, _ []string) (memory.Committed, error) {
		return v.Commit(ctx, message)
	}, func(c memory.Committed) {
		m.warnSkipped(c.Skipped)
		if len(c.Changes) == 0 {
			m.ui.Notef("Nothing to commit.")
			return
		}
		m.ui.Notef("Committed %s as %.8s.", ui.Count(len(c.Changes), "change"), c.Head)
	})
}

func (m *memoryCmd) warnSkipped(paths []string) {
	const most = 5
	if len(paths) > 0 {
		m.ui.Warnf("left out %s, such as %s: %s", ui.Count(len(paths), "path"), strings.Join(paths[:min(len(paths), most)], ", "), whatAVaultKeeps())
	}
}

func whatAVaultKeeps() string {
	return "a vault keeps only regular files of up to " + ui.Bytes(git.VaultLimits().Object)
}

func (m *memoryCmd) statusCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what is uncommitted, unpushed or in conflict",
		Example: "  sandbox memory status --json",
		Args:    between(0, 0),
	}
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, _ []string) (memory.Status, error) {
		return v.Status(ctx)
	}, m.renderStatus)
}

func (m *memoryCmd) renderStatus(s memory.Status) {
	var rows [][]ui.Cell
	add := func(label string, tone ui.Tone, format string, args ...any) {
		rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, {Text: fmt.Sprintf(format, args...), Tone: tone}})
	}
	add("vault", ui.Plain, "%s (%s)", s.Dir, ui.Count(s.Files, "file"))
	switch {
	case s.Remote == "" && m.caller().InGuest():
		add("remote", ui.Plain, hostPushes)
	case s.Remote == "":
		add("remote", ui.Caution, "none; `sandbox memory push URL` sets one")
	case s.Unpushed > 0:
		add("remote", ui.Caution, "%s (%s to push)", s.Remote, ui.Count(s.Unpushed, "commit"))
	case s.Synced.IsZero():
		add("remote", ui.Caution, "%s (not reached yet)", s.Remote)
	default:
		add("remote", ui.Good, "%s (nothing to push; last reached %s)", s.Remote, ui.Ago(s.Synced))
	}
	if s.Encrypted {
		add("encrypted", ui.Good, "with age")
	}
	if len(s.Changes) == 0 {
		add("edits", ui.Good, "all committed")
	}
	for _, c := range s.Changes {
		add(c.Kind, ui.Caution, "%s", c.Path)
	}
	for _, p := range s.Skipped {
		add("skipped", ui.Caution, "%s (%s)", p, whatAVaultKeeps())
	}
	for _, c := range s.Conflicts {
		add("conflict", ui.Bad, "%s (another version is %s)", c.Path, c.Copy)
	}
	for _, r := range s.Refused {
		add("refused", ui.Bad, "%s; %s", r.Problem, r.Cure)
	}
	m.ui.Table(nil, rows)
	if len(s.Conflicts) > 0 {
		m.ui.Notef("To settle a conflict, move what is right into the note and delete the other version.")
	}
}

func (m *memoryCmd) logCmd() *cobra.Command {
	var limit uint
	var by string
	cmd := &cobra.Command{
		Use:     "log [ID]",
		Short:   "List the history of the vault, or of one note",
		Example: "  sandbox memory log\n  sandbox memory log deploy --limit 0\n  sandbox memory log --by claude",
		Args:    between(0, 1),
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	cmd.Flags().UintVar(&limit, "limit", 20, "how many commits; 0 for all")
	m.byFlag(cmd, &by, "list only the commits of")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) ([]memory.Revision, error) {
		return v.Log(ctx, memory.LogOptions{Note: strings.Join(args, ""), By: by, Limit: int(min(limit, math.MaxInt32))})
	}, func(revisions []memory.Revision) {
		if len(revisions) == 0 && by != "" {
			m.ui.Notef("Nothing there is by %s.", by)
		}
		rows := make([][]ui.Cell, len(revisions))
		for i, r := range revisions {
			subject, _, _ := strings.Cut(r.Message, "\n")
			rows[i] = []ui.Cell{{Text: r.Commit[:8]}, {Text: r.Time.Format("2006-01-02 15:04"), Tone: ui.Quiet}, {Text: r.Author}, {Text: subject}}
		}
		m.ui.Table(nil, rows)
	})
}
