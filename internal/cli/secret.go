package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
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

func secretStore() (secrets.Store, error) {
	home, err := config.ProcessEnv().Home()
	return secrets.Store{Home: home}, err
}

func newSecretSetCmd(a *app) *cobra.Command {
	var secret secrets.Entry
	cmd := &cobra.Command{
		Use:   "set NAME --host HOST[:PORT]...",
		Short: "Store a secret, or where to get it",
		Long: `Store a secret, and the hosts that it may be sent to. The value is read from
stdin, or from a hidden prompt. NAME is the variable that stands for it in a
sandbox. A secret that is set again keeps its hosts, unless --host is given.`,
		Example: `  sandbox secret set ANTHROPIC_API_KEY --host api.anthropic.com
  gh auth token | sandbox secret set GH_TOKEN --host github.com,api.github.com
  sandbox secret set NPM_TOKEN --host npm.example.com --from-env CI_NPM_TOKEN
  sandbox secret set KEY --host api.example.com --from-command 'pass show api'`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The usual complaint would repeat the value.
			if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
				return hint.With(usagef("only the name is an argument, since others can read a command line"),
					"give the value on stdin or at the prompt, and each host its own --host")
			}
			return between(1, 1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			secret.Name = args[0]
			if err := checkSecretFlags(cmd, &secret); err != nil {
				return usageError{err}
			}
			return a.setSecret(cmd.Context(), secret)
		},
		ValidArgsFunction: oneOf(secretCandidates),
	}
	cmd.Flags().StringSliceVar(&secret.Hosts, "host", nil, "a `HOST[:PORT]` that may be sent the value; repeatable")
	cmd.Flags().StringVar(&secret.Variable, "from-env", "", "store no value, and read this `VARIABLE` when it is needed")
	cmd.Flags().StringVar(&secret.Command, "from-command", "", "store no value, and run this shell `COMMAND` when it is needed")
	return cmd
}

// checkSecretFlags fills in the source, and puts the hosts in their usual form.
func checkSecretFlags(cmd *cobra.Command, secret *secrets.Entry) (err error) {
	if err := spec.CheckSecretName(secret.Name); err != nil {
		return err
	}
	// An empty variable in a script must not come to mean the hosts of before.
	if cmd.Flags().Changed("host") && len(secret.Hosts) == 0 {
		return errors.New("--host is empty")
	}
	if secret.Hosts, err = secretHosts(secret.Hosts); err != nil {
		return err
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

func secretHosts(texts []string) (hosts []string, _ error) {
	for _, text := range texts {
		pattern, err := policy.ParsePattern(text)
		if err != nil {
			return nil, err
		}
		if pattern.Name == "" {
			return nil, hint.With(usagef("a secret goes to a name, and %s is an address", text),
				"give the name on the server's certificate, or host.sandbox.internal:PORT for a port of this machine")
		}
		if err := pattern.CheckAllowable(); err != nil {
			return nil, err
		}
		if host := pattern.String(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

func (a *app) setSecret(ctx context.Context, secret secrets.Entry) error {
	store, err := secretStore()
	if err != nil {
		return err
	}
	// Set would find these too, but only after the user has typed the value.
	switch _, err := store.Get(secret.Name); {
	case err == nil:
	case !errors.Is(err, secrets.ErrNotFound):
		return err
	case len(secret.Hosts) == 0:
		return usageError{secrets.NeedsHost(secret.Name)}
	}
	var value string
	if secret.Source == secrets.Stored {
		if value, err = a.readHidden(ctx, "Value of "+secret.Name, secrets.MaxInput); err != nil {
			return err
		}
	}
	if secret, err = store.Set(ctx, secret, value); err != nil {
		return err
	}
	a.ui.Notef("Set %s for %s.", secret.Name, strings.Join(secret.Hosts, ", "))
	return a.renewSecret(ctx, secret.Name)
}

// renewSecret passes a change on to the sandboxes that are using the secret.
func (a *app) renewSecret(ctx context.Context, name string) error {
	m, err := a.manager()
	if err != nil {
		return err
	}
	renewed, err := m.RenewSecret(ctx, name)
	if len(renewed) > 0 {
		a.ui.Notef("That now holds in %s.", strings.Join(renewed, ", "))
	}
	return err
}

func newSecretLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List secrets, without their values",
		Example: "  sandbox secret ls --json",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			store, err := secretStore()
			if err != nil {
				return err
			}
			list, err := store.List()
			switch {
			case err != nil:
				return err
			case asJSON:
				return ui.JSON(a.ui, list)
			case len(list) == 0:
				a.ui.Notef("No secrets. `sandbox secret set NAME --host HOST` stores one.")
			default:
				a.ui.Table([]string{"NAME", "HOSTS", "UPDATED", "SOURCE"}, secretRows(list))
			}
			return nil
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func secretRows(list []secrets.Entry) (rows [][]ui.Cell) {
	for _, s := range list {
		source := strings.TrimSpace(s.Source + " " + s.Variable + s.Command)
		rows = append(rows, ui.Row(s.Name, strings.Join(s.Hosts, ","), ui.Ago(s.Updated), source))
	}
	return rows
}

func newSecretRmCmd(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Forget a secret",
		Example: "  sandbox secret rm GITHUB_TOKEN",
		Args:    between(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := secretStore()
			if err != nil {
				return err
			}
			if err := spec.CheckSecretName(args[0]); err != nil {
				return usageError{err}
			}
			switch err := store.Remove(args[0]); {
			case errors.Is(err, secrets.ErrNotFound):
				return hint.With(err, "`sandbox secret ls` lists them all")
			case err != nil:
				return err
			}
			a.ui.Notef("Removed %s.", args[0])
			return a.renewSecret(cmd.Context(), args[0])
		},
		ValidArgsFunction: oneOf(secretCandidates),
	}
}
