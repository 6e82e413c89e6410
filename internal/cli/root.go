// Package cli is the command line. Each command reads its flags, makes one
// call and renders the result.
package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/ui"
)

// app is what every command shares.
type app struct {
	ui                  *ui.UI
	env                 config.Env
	json                jsonOutput
	trust, isCompleting bool
	name                string           // of -n
	watch               *stopwatch.Watch // set by --verbose
}

// Main runs the command that args name and returns the exit status.
func Main(args []string) int {
	a := &app{ui: ui.New(os.Stdin, os.Stdout, os.Stderr), env: config.ProcessEnv()}
	a.isCompleting = len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
	ctx, stop := cancelOnSignal(context.Background())
	defer stop()
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
	root := newRoot(a, args)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	a.json.isOn = a.json.isOn || errcode.Of(err) == errcode.Usage && asksForJSON(args)
	status := a.exitStatus(ctx, cmd, err)
	if err := a.json.print(a.ui); err != nil {
		return cmp.Or(status, a.exitStatus(ctx, cmd, err))
	}
	return status
}

// Commands returns the tree of commands, for the manual to describe.
func Commands() *cobra.Command {
	root := newRoot(&app{ui: ui.New(os.Stdin, os.Stdout, os.Stderr)}, nil)
	root.InitDefaultHelpCmd()
	return root
}

// Groups of commands in the help.
const (
	groupDaily  = "daily"
	groupJobs   = "jobs"
	groupState  = "state"
	groupAccess = "access"
	groupManage = "manage"
	groupSetup  = "setup"
)

// topCommand is a child of the root, which is built only if it may be needed.
type topCommand struct {
	name  string
	build func(*app) *cobra.Command
}

// topCommands are in the order of the help.
var topCommands = []topCommand{
	{"agent", newAgentCmd}, {"up", newUpCmd}, {"shell", newShellCmd}, {"exec", newExecCmd}, {"run", newRunCmd}, {"cp", newCpCmd}, {"down", newDownCmd},
	{"diff", newDiffCmd}, {"apply", newApplyCmd}, {"fetch", newFetchCmd}, {"sync", newSyncCmd},
	{"ssh", newSSHCmd}, {"mount", newMountCmd}, {"desktop", newDesktopCmd}, {"mcp", newMCPCmd},
	{"ps", newPsCmd}, {"attach", newAttachCmd}, {"wait", newWaitCmd}, {"kill", newKillCmd},
	{"suspend", newSuspendCmd}, {"snapshot", newSnapshotCmd}, {"fork", newForkCmd}, {"reset", newResetCmd}, {"undo", newUndoCmd},
	{"net", newNetCmd}, {"port", newPortCmd}, {"secret", newSecretCmd}, {"tools", newToolsCmd}, {"browser", newBrowserCmd},
	{"ls", newLsCmd}, {"status", newStatusCmd}, {"logs", newLogsCmd}, {"rm", newRmCmd}, {"serve", newServeCmd},
	{"image", newImageCmd}, {"prune", newPruneCmd}, {"doctor", newDoctorCmd},
	{"memory", newMemoryCmd},
	{"init", newInitCmd}, {"trust", newTrustCmd},
	{"completion", newCompletionCmd}, {"version", newVersionCmd},
}

// commandsFor returns the one command that args begin with, or else all: help, completions and
// suggestions need the whole tree.
func commandsFor(args []string) []topCommand {
	if at := slices.IndexFunc(topCommands, func(c topCommand) bool { return len(args) > 0 && c.name == args[0] }); at >= 0 {
		return topCommands[at : at+1]
	}
	return topCommands
}

// newRoot returns as much of the tree of commands as args need.
func newRoot(a *app, args []string) *cobra.Command {
	root := group("sandbox", "A disposable computer for a coding agent")
	root.Example = "  sandbox agent\n  sandbox up\n  sandbox exec -- make test\n  sandbox diff && sandbox apply\n  sandbox down"
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.SetHelpCommand(newHelpCmd())
	cobra.EnableCommandSorting = false
	root.PersistentPreRunE = a.refuseInGuest
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageFunc(wrapFlags(root.UsageFunc()))
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError(err) })
	root.AddGroup(
		&cobra.Group{ID: groupDaily, Title: "Everyday commands:"},
		&cobra.Group{ID: groupJobs, Title: "Jobs, which outlive their terminal:"},
		&cobra.Group{ID: groupState, Title: "Saving and copying sandboxes:"},
		&cobra.Group{ID: groupAccess, Title: "Network and secrets:"},
		&cobra.Group{ID: groupManage, Title: "Looking after sandboxes:"},
		&cobra.Group{ID: groupSetup, Title: "Setting up:"},
	)
	for _, c := range commandsFor(args) {
		root.AddCommand(c.build(a))
	}
	aliasList(root)
	return root
}

// aliasList lets every ls be called list.
func aliasList(cmd *cobra.Command) {
	if cmd.Name() == "ls" {
		cmd.Aliases = []string{"list"}
	}
	for _, child := range cmd.Commands() {
		aliasList(child)
	}
}
