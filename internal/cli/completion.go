package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
)

func newCompletionCmd(*app) *cobra.Command {
	scripts := map[string]func(root *cobra.Command) error{
		"bash": func(root *cobra.Command) error { return root.GenBashCompletionV2(root.OutOrStdout(), true) },
		"fish": func(root *cobra.Command) error { return root.GenFishCompletion(root.OutOrStdout(), true) },
		"zsh":  func(root *cobra.Command) error { return root.GenZshCompletion(root.OutOrStdout()) },
	}
	shells := slices.Sorted(maps.Keys(scripts))
	return &cobra.Command{
		Use:     "completion SHELL",
		Short:   "Print the completions for bash, fish or zsh",
		GroupID: groupSetup,
		Long: `Print the completions for bash, fish or zsh. The deb and the rpm install them.

They offer your sandboxes, snapshots, images, secrets and notes, and never start
a sandbox or use the network. bash needs the package bash-completion, and zsh
needs compinit.`,
		Example: `  echo 'source <(sandbox completion bash)' >> ~/.bashrc
  echo 'source <(sandbox completion zsh)' >> ~/.zshrc
  sandbox completion fish > ~/.config/fish/completions/sandbox.fish`,
		Args:      between(1, 1),
		ValidArgs: shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			script, ok := scripts[args[0]]
			if !ok {
				return hint.With(usagef("there are no completions for %q", args[0]), "use one of %s", strings.Join(shells, ", "))
			}
			return script(cmd.Root())
		},
	}
}
