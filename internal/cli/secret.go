package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func newSecretCmd(a *app) *cobra.Command {
	cmd := group("secret", "Keep keys that a sandbox can use but never read", newSecretSetCmd(a), newSecretLsCmd(a), newSecretRmCmd(a))
	cmd.GroupID = groupAccess
	cmd.Example = "  gh auth token | sandbox secret set GITHUB_TOKEN --host api.github.com\n  sandbox up --secret GITHUB_TOKEN"
	return cmd
}

func newSecretSetCmd(a *app) *cobra.Command {
	var secret secrets.Entry
	cmd := &cobra.Command{
		Use:   "set NAME --host HOST[:PORT]...",
		Short: "Store a secret, or where to get it",
		Long: `Store a secret, and the hosts that it may be sent to. The value is read from
stdin, or from a hidden prompt. NAME is the variable that stands for it in a
sandbox. A secret that is set again keeps its hosts and --in-query, unless
--host is given.`,
		Example: `  sandbox secret set ANTHROPIC_API_KEY --host api.anthropic.com
  gh auth token | sandbox secret set GH_TOKEN --host github.com,api.github.com
  sandbox secret set NPM_TOKEN --host npm.example.com --from-env CI_NPM_TOKEN
  sandbox secret set KEY --host api.example.com --from-command 'pass show api'`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The usual error quotes the extra argument, which may be the secret's value.
			if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
				return hint.With(usagef("only the name is an argument, since others can read a command line"),
					"give the value on stdin or at the prompt, and each host its own --host")
			}
			return between(1, 1)(cmd, args)
		},
		ValidArgsFunction: oneOf(a.secretCandidates),
	}
	cmd.Flags().StringSliceVar(&secret.Hosts, "host", nil, "a `HOST[:PORT]` that may be sent the value; repeatable")
	cmd.Flags().BoolVar(&secret.InQuery, "in-query", false, "also put the value into query strings, which servers often log")
	cmd.Flags().StringVar(&secret.Variable, "from-env", "", "store no value, and read this `VARIABLE` when it is needed")
	cmd.Flags().StringVar(&secret.Command, "from-command", "", "store no value, and run this shell `COMMAND` when it is needed")
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		secret.Name = args[0]
		if err := checkSecretFlags(cmd, &secret); err != nil {
			return usageError(err)
		}
		stored, renewed, err := m.SetSecret(ctx, secret, a.readSecret)
		if stored.Name != "" {
			a.ui.Notef("Set %s for %s.", stored.Name, strings.Join(stored.Hosts, ", "))
			a.reportRenewed(stored.Name, renewed)
		}
		return err
	})
}

// checkSecretFlags fills in the source.
func checkSecretFlags(cmd *cobra.Command, secret *secrets.Entry) error {
	// An empty variable in a script must not silently keep the secret's old hosts.
	if cmd.Flags().Changed("host") && len(secret.Hosts) == 0 {
		return errors.New("--host is empty")
	}
	if cmd.Flags().Changed("in-query") && !secret.InQuery && len(secret.Hosts) == 0 {
		return hint.With(errors.New("--in-query=false needs --host"), "give the secret's hosts again")
	}
	switch env, command := cmd.Flags().Changed("from-env"), cmd.Flags().Changed("from-command"); {
	case env && command:
		return errors.New("--from-env and --from-command cannot be combined")
	case env:
		secret.Source = secrets.FromEnv
		if err := spec.CheckVariable(secret.Variable); err != nil {
			return hint.With(errors.New("--from-env takes the name of a variable"), "write it without the $")
		}
	case command:
		if secret.Source = secrets.FromCommand; strings.TrimSpace(secret.Command) == "" {
			return errors.New("--from-command is empty")
		}
	default:
		secret.Source = secrets.Stored
	}
	return nil
}

// reportRenewed names the running sandboxes that a change of a secret has reached.
func (a *app) reportRenewed(secret string, renewed []string) {
	asJSON(a, struct {
		Name    string   `json:"name"`
		Renewed []string `json:"renewed"`
	}{secret, listOf(renewed)})
	if len(renewed) > 0 {
		a.ui.Notef("That now holds in %s.", strings.Join(renewed, ", "))
	}
}

func newSecretLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List secrets, without their values",
		Example: "  sandbox secret ls --json",
		Args:    between(0, 0),
	}
	return a.withManager(a.jsonFlag(cmd), func(_ context.Context, m *sandbox.Manager, _ []string) error {
		list, err := m.Secrets()
		switch {
		case err != nil:
			return err
		case asJSON(a, list):
			return nil
		case len(list) == 0:
			a.ui.Notef("No secrets. `sandbox secret set NAME --host HOST` stores one.")
		default:
			a.ui.Table([]string{"NAME", "HOSTS", "UPDATED", "SOURCE"}, secretRows(list))
		}
		return nil
	})
}

func secretRows(list []secrets.Entry) (rows [][]ui.Cell) {
	for _, s := range list {
		source := strings.TrimSpace(s.Source + " " + s.Variable + s.Command)
		hosts := strings.Join(s.Hosts, ",")
		if s.InQuery {
			hosts += " (also in queries)"
		}
		rows = append(rows, ui.Row(s.Name, hosts, ui.Ago(s.Updated), source))
	}
	return rows
}

func newSecretRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rm NAME",
		Short:             "Forget a secret",
		Example:           "  sandbox secret rm GITHUB_TOKEN",
		Args:              between(1, 1),
		ValidArgsFunction: oneOf(a.secretCandidates),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		isRemoved, renewed, err := m.RemoveSecret(ctx, args[0])
		if isRemoved {
			a.ui.Notef("Removed %s.", args[0])
			a.reportRenewed(args[0], renewed)
		}
		return err
	})
}
