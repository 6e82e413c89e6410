package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/ui"
)

// memoryCmd is what the commands under `sandbox memory` share.
type memoryCmd struct {
	*app
	dir string
}

func newMemoryCmd(a *app) *cobra.Command {
	m := &memoryCmd{app: a}
	cmd := group("memory", "Keep an agent's memory: Markdown in git, pushed to S3",
		m.initCmd(), m.commitCmd(), m.statusCmd(), m.logCmd(), m.diffCmd(), m.revertCmd(), m.forgetCmd(), m.pushCmd(), m.pullCmd(),
		m.noteCmd(), m.showCmd(), m.recallCmd(), m.searchCmd(), m.contextCmd(), m.lsCmd(), m.mvCmd(), m.checkCmd(), m.rollupCmd(), m.graphCmd(),
	)
	cmd.GroupID = groupDaily
	cmd.Example = `  sandbox memory init --remote s3://bucket/agents/me
  sandbox memory note "Moved staging to Postgres 17"
  sandbox memory recall "Which Postgres does staging run?"
  sandbox memory push`
	cmd.PersistentFlags().StringVar(&m.dir, "dir", "", "the vault's `folder` (default: $SANDBOX_MEMORY, the vault you are in, or the project's)")
	completeFlags(cmd, completeFolders, "dir")
	a.trustFlag(cmd)
	return cmd
}

func (m *memoryCmd) place() (memory.Place, error) { return m.caller().LocateVault(m.dir) }

// withVault opens the vault for the length of call.
func withVault[T any](ctx context.Context, m *memoryCmd, call func(*memory.Vault) (T, error)) (result T, err error) {
	place, err := m.place()
	if err != nil {
		return result, err
	}
	v, err := memory.Open(ctx, place)
	if err != nil {
		return result, err
	}
	defer v.Close()
	return call(v)
}

// reporting completes cmd as one that makes a call on the vault and prints its
// result, as JSON or through render.
func reporting[T any](m *memoryCmd, cmd *cobra.Command, call func(context.Context, *memory.Vault, []string) (T, error), render func(T)) *cobra.Command {
	m.jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := withVault(cmd.Context(), m, func(v *memory.Vault) (T, error) { return call(cmd.Context(), v, args) })
		return report(m, result, err, render)
	}
	return cmd
}

// report prints a result unless there is an error. An exitError is no failure of
// the command but part of its answer, so the result is printed all the same.
func report[T any](m *memoryCmd, result T, err error, render func(T)) error {
	if errors.Is(err, memory.ErrNoRemote) && m.caller().InGuest() {
		return hint.With(err, hostPushes)
	}
	if _, answer := errors.AsType[exitError](err); err != nil && !answer {
		return err
	}
	if !asJSON(m.app, result) {
		render(result)
	}
	return err
}

func (m *memoryCmd) initCmd() *cobra.Command {
	var remote string
	var flags protectionFlags
	var protection memory.Protection
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a vault, or adopt a folder of notes",
		Long: `Make a vault in the project's memory/, or adopt the notes there, unchanged.

The vault is an ordinary git repository, kept out of the project's own. Running
this again is safe, and is how to change the remembered remote.`,
		Example: "  sandbox memory init --remote s3://bucket/agents/me\n  sandbox memory init --dir ~/notes\n  sandbox memory init --remote s3://bucket/agents/me --encrypt",
		Args:    between(0, 0),
		PreRunE: func(*cobra.Command, []string) error { return flags.read(&protection) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := m.place()
			if err != nil {
				return err
			}
			result, err := memory.InitProtected(cmd.Context(), place, remote, protection)
			switch {
			case err != nil:
				return err
			case result.Existed:
				m.ui.Notef("%s is already a vault.", place.Dir)
			case result.Adopted > 0:
				m.ui.Notef("Adopted %s in %s.", ui.Count(result.Adopted, "file"), place.Dir)
			default:
				m.ui.Notef("Made a vault in %s. Its README.md tells an agent how to use it.", place.Dir)
			}
			asJSON(m.app, vaultInfo{place.Dir, result.Remote, !result.Existed, result.Adopted})
			m.warnSkipped(result.Skipped)
			if result.Remote != "" {
				m.ui.Notef("Its remote is %s.", result.Remote)
			}
			if result.Remote != "" && place.Remote != "" && place.Remote != result.Remote {
				m.ui.Warnf("%s names %s, which beats it", config.FileName, place.Remote)
			}
			if result.Encryption != nil {
				m.renderEncryption("From the next push on, the remote is", result.Encryption)
			}
			if result.Tracked {
				m.ui.Warnf("the project's git still tracks files in the vault; `git rm -r --cached` on the folder ends that")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&remote, "remote", "", "the `URL` to push to: s3://bucket/prefix or a directory")
	completeFlags(cmd, completeFolders, "remote")
	flags.add(cmd)
	return m.jsonFlag(cmd)
}

// vaultInfo is the JSON of `memory init`.
type vaultInfo struct {
	Dir     string `json:"dir"`
	Remote  string `json:"remote"`
	Created bool   `json:"created"`
	Adopted int    `json:"adopted"`
}
