package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// hostPushes is for an agent that would otherwise think its notes unsaved.
const hostPushes = "a commit is enough, since the host collects and pushes it"

// inGuest reports whether this is the `sandbox` command that a guest has for its memory.
func inGuest() bool { return os.Getenv(wire.GuestVariable) != "" }

// refuseInGuest stops the commands that only the host can carry out.
func refuseInGuest(cmd *cobra.Command, _ []string) error {
	words := append(strings.Fields(cmd.CommandPath()), "help")
	if !inGuest() || slices.Contains([]string{"memory", "version", "help", "completion", cobra.ShellCompRequestCmd}, words[1]) {
		return nil
	}
	return hint.With(fmt.Errorf("`%s` works only on the host, and this is the sandbox", cmd.CommandPath()), "ask the user to run it there")
}
