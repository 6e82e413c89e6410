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
	root := newRoot(a)
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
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
	root := newRoot(&app{ui: ui.New(os.Stdin, os.Stdout, os.Stderr)})
	root.InitDefaultHelpCmd()
	return root
}

// Groups of commands in the help.
const (
	groupDaily  = "daily"
	groupState  = "state"
	groupAccess = "access"
	groupManage = "manage"
	groupSetup  = "setup"
)

func newRoot(a *app) *cobra.Command {
	root := group("sandbox", "A disposable computer for a coding agent")
	root.Example = "  sandbox up\n  sandbox exec -- make test\n  sandbox diff && sandbox apply\n  sandbox down"
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.SetHelpCommand(newHelpCmd())
	cobra.EnableCommandSorting = false
	root.PersistentPreRunE = a.refuseInGuest
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageFunc(wrapFlags(root.UsageFunc()))
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError(err) })
	root.AddGroup(
		&cobra.Group{ID: groupDaily, Title: "Everyday commands:"},
		&cobra.Group{ID: groupState, Title: "Saving and copying sandboxes:"},
		&cobra.Group{ID: groupAccess, Title: "Network and secrets:"},
		&cobra.Group{ID: groupManage, Title: "Looking after sandboxes:"},
		&cobra.Group{ID: groupSetup, Title: "Setting up:"},
	)
	root.AddCommand(
		newUpCmd(a), newShellCmd(a), newExecCmd(a), newRunCmd(a), newCpCmd(a), newDownCmd(a),
		newDiffCmd(a), newApplyCmd(a), newFetchCmd(a), newSyncCmd(a),
		newSSHCmd(a), newMountCmd(a), newDesktopCmd(a), newMCPCmd(a),
		newSuspendCmd(a), newSnapshotCmd(a), newForkCmd(a), newResetCmd(a), newUndoCmd(a),
		newNetCmd(a), newPortCmd(a), newSecretCmd(a), newToolsCmd(a), newBrowserCmd(a),
		newLsCmd(a), newStatusCmd(a), newLogsCmd(a), newRmCmd(a), newImageCmd(a), newPruneCmd(a), newDoctorCmd(a),
		newMemoryCmd(a),
		newInitCmd(a), newTrustCmd(a),
		newCompletionCmd(), newVersionCmd(a),
	)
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
