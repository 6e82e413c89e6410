package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
)

// hostPushes tells an agent in a guest why it has no remote, so that it does not think its notes unsaved.
const hostPushes = "a commit is enough, since the host collects and pushes it"

// refuseInGuest stops the commands that only the host can carry out.
func (a *app) refuseInGuest(cmd *cobra.Command, _ []string) error {
	words := append(strings.Fields(cmd.CommandPath()), "help")
	if !a.caller().InGuest() || slices.Contains([]string{"memory", "version", "help", "completion", cobra.ShellCompRequestCmd}, words[1]) {
		return nil
	}
	return hint.With(fmt.Errorf("`%s` works only on the host, and this is the sandbox", cmd.CommandPath()), "ask the user to run it there")
}
