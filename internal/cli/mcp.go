package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/mcp"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newMCPCmd(a *app) *cobra.Command {
	var printConfig bool
	var dir string
	var names []string
	for _, c := range mcp.Clients() {
		names = append(names, c.Name)
	}
	cmd := &cobra.Command{
		Use:     "mcp [--config [CLIENT]]",
		Short:   "Let an agent on this computer work in a sandbox",
		GroupID: groupDaily,
		Long: `Serve a sandbox and its memory over the Model Context Protocol, on stdin and
stdout. The agent's own program starts this command; --config prints the
settings for that.

CLIENT is one of ` + strings.Join(names, ", ") + `.

The agent can run commands, read and edit files, use the desktop, and save and
restore snapshots. It cannot change the sandbox's settings or read a secret.`,
		Example: `  sandbox mcp --config
  sandbox mcp --config claude-code
  sandbox mcp --config codex -n big >> ~/.codex/config.toml`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 1 && !printConfig:
				return hint.With(usagef("unexpected argument %q", args[0]), "name a sandbox with -n, or a client after --config")
			case len(args) == 1 && !slices.Contains(names, args[0]):
				return hint.With(usagef("unknown client %q", args[0]), "choose from %s; most others take the settings of claude-desktop", strings.Join(names, ", "))
			}
			return between(0, 1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if dir != "" {
				if err := os.Chdir(dir); err != nil {
					return hint.With(err, "if the project has moved, run `sandbox mcp --config` there")
				}
				a.env = config.ProcessEnv()
			}
			s, err := a.find(nil)
			switch {
			case err != nil:
				return err
			case printConfig:
				return a.printMCPConfig(s, args)
			case ui.IsTerminal(a.ui.In):
				return hint.With(usagef("this command is for an MCP client to start"), "`sandbox mcp --config` prints its settings")
			}
			return mcp.Serve(cmd.Context(), mcp.Options{Env: a.env, Name: a.name, Version: version(), UI: a.ui})
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)
	cmd.Flags().BoolVar(&printConfig, "config", false, "print the settings for CLIENT, or for each")
	cmd.Flags().StringVarP(&dir, "directory", "C", "", "act as if started in `DIR`")
	completeFlags(cmd, completeFolders, "directory")
	return cmd
}

// printMCPConfig prints the settings of the clients named, or else of all.
func (a *app) printMCPConfig(s *sandbox.Sandbox, names []string) error {
	launch, err := a.mcpLaunch(s)
	if err != nil {
		return err
	}
	for _, c := range mcp.Clients() {
		settings, err := c.Settings(launch)
		switch {
		case err != nil:
			return err
		case len(names) == 0:
			settings = fmt.Sprintf("# %s: %s\n%s\n", c.Name, c.File, settings)
		case names[0] == c.Name:
			a.ui.Notef("This belongs in %s.", c.File)
		default:
			continue
		}
		if _, err := a.ui.Out.WriteString(settings); err != nil {
			return err
		}
	}
	return nil
}

// mcpLaunch spells everything out, since a client starts its servers in a folder
// of its own choice, and with few variables.
func (a *app) mcpLaunch(s *sandbox.Sandbox) (mcp.Launch, error) {
	self, err := ownPath()
	if err != nil {
		return mcp.Launch{}, err
	}
	l := mcp.Launch{Command: self, Args: []string{"mcp"}, Env: a.ownEnvironment()}
	if s.IsNamed() {
		// A mistake shows better here than in a client's log.
		l.Args = append(l.Args, "-n", s.Name())
		return l, s.CheckExists()
	}
	project, err := a.caller().Project()
	l.Args = append(l.Args, "-C", cmp.Or(project, a.env.WorkDir))
	return l, err
}
