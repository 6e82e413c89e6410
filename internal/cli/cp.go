package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newCpCmd(a *app) *cobra.Command {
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
			s, err := a.find(strings.Fields(from.name + to.name))
			if err != nil {
				return err
			}
			copyFiles := s.CopyOut
			if to.inGuest {
				copyFiles = s.CopyIn
			}
			if err = copyFiles(cmd.Context(), from.path, to.path); err == nil {
				asJSON(a, sandboxInfo{s.Name()})
			}
			return err
		},
		ValidArgsFunction: a.completePlace,
	}
	a.nameFlag(cmd, 0)
	a.trustFlag(cmd)
	return a.jsonFlag(cmd)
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
