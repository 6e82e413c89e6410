package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newCpCmd(a *app) *cobra.Command {
	var opts upOptions
	cmd := &cobra.Command{
		Use:     "cp SOURCE DESTINATION",
		Short:   "Copy files into or out of a sandbox",
		GroupID: groupDaily,
		Long: `Copy a file or a tree as "cp -r" would, with modes, times and links.

One side is NAME:PATH, or :PATH for the project's own. A relative PATH starts
at /workspace. What goes in belongs to the user agent. What comes out leaves
behind any .git directory, since git would run what it finds there.`,
		Example: `  sandbox cp ./src :
  sandbox cp big:/tmp/report.pdf .
  sandbox cp :dist/. ./public`,
		Args: between(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, to := parsePlace(args[0]), parsePlace(args[1])
			if from.inGuest == to.inGuest {
				return hint.With(usagef("exactly one side must be in a sandbox"),
					"write it as NAME:PATH or :PATH, and a local name with a colon as ./a:b")
			}
			if _, err := os.Stat(from.path); !from.inGuest && errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("there is no %s to copy", from.path)
			}
			m, target, err := a.target(strings.Fields(from.name + to.name))
			if err != nil {
				return err
			}
			up, err := opts.resolve(a)
			if err != nil {
				return err
			}
			open, err := m.Connect(cmd.Context(), &target, up)
			switch {
			case err != nil:
				return err
			case to.inGuest:
				return sandbox.CopyIn(cmd.Context(), open, from.path, to.path)
			default:
				return m.CopyOut(cmd.Context(), open, target.Name, from.path, to.path)
			}
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = a.completePlace
	trustFlag(cmd, &opts.trust)
	return cmd
}

// place is one side of a copy.
type place struct {
	inGuest    bool
	name, path string
}

func parsePlace(arg string) place {
	name, path, found := strings.Cut(arg, ":")
	if !found || name != "" && sandbox.CheckName(name) != nil {
		return place{path: arg}
	}
	return place{true, name, path}
}
