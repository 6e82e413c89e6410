package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/remote"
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
	if len(paths) > 0 {
		m.ui.Warnf("left out %s, such as %s: a vault keeps only regular files", ui.Count(len(paths), "path"), paths[0])
	}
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
	case s.Remote == "" && inGuest():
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
	if len(s.Changes) == 0 {
		add("edits", ui.Good, "all committed")
	}
	for _, c := range s.Changes {
		add(c.Kind, ui.Caution, "%s", c.Path)
	}
	for _, p := range s.Skipped {
		add("skipped", ui.Caution, "%s (not a regular file)", p)
	}
	for _, c := range s.Conflicts {
		add("conflict", ui.Bad, "%s (another version is %s)", c.Path, c.Copy)
	}
	m.ui.Table(nil, rows)
	if len(s.Conflicts) > 0 {
		m.ui.Notef("To settle a conflict, move what is right into the note and delete the other version.")
	}
}

func (m *memoryCmd) logCmd() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:     "log [ID]",
		Short:   "List the history of the vault, or of one note",
		Example: "  sandbox memory log\n  sandbox memory log deploy --limit 0",
		Args:    between(0, 1),
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	cmd.Flags().UintVar(&limit, "limit", 20, "how many commits; 0 for all")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) ([]memory.Revision, error) {
		return v.Log(ctx, strings.Join(args, ""), int(min(limit, math.MaxInt32)))
	}, func(revisions []memory.Revision) {
		rows := make([][]ui.Cell, len(revisions))
		for i, r := range revisions {
			subject, _, _ := strings.Cut(r.Message, "\n")
			rows[i] = []ui.Cell{{Text: r.Commit[:8]}, {Text: r.Time.Format("2006-01-02 15:04"), Tone: ui.Quiet}, {Text: r.Author}, {Text: subject}}
		}
		m.ui.Table(nil, rows)
	})
}

func (m *memoryCmd) pushCmd() *cobra.Command {
	var options memory.SyncOptions
	cmd := &cobra.Command{
		Use:   "push [URL]",
		Short: "Commit, merge what others pushed, and store the result",
		Long: `Commit pending edits, merge what others have pushed, and store the result.

The remote is s3://bucket/prefix or a directory; the first used is remembered.
S3 is reached with the standard AWS configuration, AWS_ENDPOINT_URL included.`,
		Example: "  sandbox memory push s3://bucket/agents/me\n  sandbox memory push",
		Args:    between(0, 1),
		PreRunE: func(*cobra.Command, []string) error {
			if f := options.Format; f != "" && f != remote.Native && f != remote.GitRemoteS3 {
				return hint.With(usagef("unknown format %q", f), "use %s or %s", remote.Native, remote.GitRemoteS3)
			}
			return nil
		},
	}
	cmd.Flags().StringVar((*string)(&options.Format), "format", "", "the `layout` of a new remote: sandbox (the default) or git-remote-s3")
	completeFlags(cmd, cobra.FixedCompletions([]string{string(remote.Native), string(remote.GitRemoteS3)}, cobra.ShellCompDirectiveNoFileComp), "format")
	cmd.ValidArgsFunction = onlyFirst(completeFolders)
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "send the whole history again, to replace damaged bundles")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) (memory.Synced, error) {
		options.URL = strings.Join(args, "")
		defer m.ui.Spin("Pushing")()
		return v.Push(ctx, options)
	}, func(s memory.Synced) {
		m.renderMerged(s)
		if s.Sent == 0 {
			m.ui.Notef("%s already has everything.", s.Remote)
			return
		}
		if s.Empty {
			m.ui.Notef("%s was empty, and is a remote now.", s.Remote)
		}
		m.ui.Notef("Pushed %.8s to %s (%s).", s.Head, s.Remote, ui.Bytes(s.Sent))
	})
}

func (m *memoryCmd) pullCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pull [URL]",
		Short:   "Commit, then merge what the remote has; or clone it",
		Long:    "Commit pending edits, then merge what the remote has. Into an empty or missing\nfolder, clone it.",
		Example: "  sandbox memory pull s3://bucket/agents/me\n  sandbox memory pull",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			place, err := m.place()
			if err != nil {
				return err
			}
			finish := m.ui.Spin("Pulling")
			result, err := memory.Pull(cmd.Context(), place, memory.SyncOptions{URL: strings.Join(args, "")})
			finish()
			return report(m, result, err, func(s memory.Synced) {
				switch m.renderMerged(s); {
				case s.Cloned:
					m.ui.Notef("Cloned %s into %s (%s).", s.Remote, place.Dir, ui.Count(len(s.Changes), "file"))
				case s.Empty:
					m.ui.Notef("%s is empty.", s.Remote)
				case len(s.Changes) == 0:
					m.ui.Notef("Nothing new in %s.", s.Remote)
				}
			})
		},
	}
	cmd.ValidArgsFunction = onlyFirst(completeFolders)
	jsonFlag(cmd, &m.asJSON)
	return cmd
}

func (m *memoryCmd) renderMerged(s memory.Synced) {
	m.warnSkipped(s.Skipped)
	switch {
	case s.Replaced && s.Unrelated:
		m.ui.Warnf("%s was replaced by an unrelated history; it is merged with this one, and every local note is kept", s.Remote)
	case s.Replaced:
		m.ui.Warnf("%s had lost history that it once held; this vault keeps it, and a push restores it", s.Remote)
	case s.Unrelated:
		m.ui.Notef("%s began as an unrelated history; the notes of both are kept.", s.Remote)
	}
	if len(s.Changes) > 0 && !s.Cloned {
		m.ui.Notef("Merged %s from %s.", ui.Count(len(s.Changes), "change"), s.Remote)
	}
	for _, c := range s.Conflicts {
		m.ui.Warnf("conflict in %s: another version is kept as %s", c.Path, c.Copy)
	}
}
