package cli

import (
	"context"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/ui"
)

func (m *memoryCmd) pushCmd() *cobra.Command {
	var options memory.SyncOptions
	var flags protectionFlags
	cmd := &cobra.Command{
		Use:   "push [URL]",
		Short: "Commit, merge what others pushed, and store the result",
		Long: `Commit pending edits, merge what others have pushed, and store the result.

The remote is s3://bucket/prefix or a directory; the first used is remembered.
S3 is reached with the standard AWS configuration, AWS_ENDPOINT_URL included.`,
		Example: "  sandbox memory push s3://bucket/agents/me\n  sandbox memory push\n  sandbox memory push --encrypt --recipient ~/.ssh/id_ed25519.pub",
		Args:    between(0, 1),
		PreRunE: func(*cobra.Command, []string) error {
			if f := options.Format; f != "" && f != remote.Native && f != remote.GitRemoteS3 {
				return hint.With(usagef("unknown format %q", f), "use %s or %s", remote.Native, remote.GitRemoteS3)
			}
			return flags.read(&options.Protection)
		},
	}
	cmd.Flags().StringVar((*string)(&options.Format), "format", "", "the `layout` of a new remote: sandbox (the default) or git-remote-s3")
	completeFlags(cmd, cobra.FixedCompletions([]string{string(remote.Native), string(remote.GitRemoteS3)}, cobra.ShellCompDirectiveNoFileComp), "format")
	cmd.ValidArgsFunction = onlyFirst(completeFolders)
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "send the whole history again, to replace damaged bundles")
	flags.add(cmd)
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) (memory.Synced, error) {
		options.URL = strings.Join(args, "")
		options, finish := m.attended(ctx, "Pushing", options)
		defer finish()
		return v.Push(ctx, options)
	}, func(s memory.Synced) {
		m.renderMerged(s)
		if options.Encrypt {
			defer m.renderSealed(s)
		}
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
	var options memory.SyncOptions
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
			options.URL = strings.Join(args, "")
			options, finish := m.attended(cmd.Context(), "Pulling", options)
			result, err := memory.Pull(cmd.Context(), place, options)
			finish()
			return report(m, result, err, func(s memory.Synced) {
				switch m.renderMerged(s); {
				case s.Cloned:
					m.ui.Notef("Cloned %s into %s (%s).", s.Remote, place.Dir, ui.Count(len(s.Changes), "file"))
				case s.Empty:
					m.ui.Notef("%s is empty.", s.Remote)
				case len(s.Changes)+len(s.Erased) == 0:
					m.ui.Notef("Nothing new in %s.", s.Remote)
				}
			})
		},
	}
	cmd.ValidArgsFunction = onlyFirst(completeFolders)
	identityFlag(cmd, &options.Identity)
	m.jsonFlag(cmd)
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
	if len(s.Erased) > 0 {
		m.ui.Notef("Another clone had forgotten something, which is now erased here too (%s).", ui.Count(len(s.Erased), "file"))
	}
	if len(s.Changes) > 0 && !s.Cloned {
		m.ui.Notef("Merged %s from %s.", ui.Count(len(s.Changes), "change"), s.Remote)
	}
	for _, c := range s.Conflicts {
		m.ui.Warnf("conflict in %s: another version is kept as %s", c.Path, c.Copy)
	}
}

// attended starts a spinner, and returns options that show retries and can ask
// for a passphrase.
func (m *memoryCmd) attended(ctx context.Context, title string, options memory.SyncOptions) (_ memory.SyncOptions, finish func()) {
	var mu sync.Mutex
	stop, retries := m.ui.Spin(title), map[string]int{}
	options.Retrying = func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		retries[cause.Error()]++
		if n := retries[cause.Error()]; n == 1 || n%25 == 0 {
			m.ui.Notef("Trying again (%d): %v.", n, cause)
		}
	}
	if m.canAsk() {
		options.Passphrase = func(file string) ([]byte, error) {
			stop()
			defer func() { stop = m.ui.Spin(title) }()
			line, err := m.readHidden(ctx, "Passphrase of "+ui.Clean(file), longestLine+1)
			return []byte(strings.TrimSuffix(line, "\n")), err
		}
	}
	return options, func() { stop() }
}
