package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestHelpIsNotTakenForMarkup(t *testing.T) {
	cmd := &cobra.Command{Use: "allow HOST[:PORT]", Long: "Give *.a or *.b, [[c]](d), <e> or _f_, as in `g_*`.", Example: "  allow '*.a'"}
	cmd.Flags().String("mode", "", "`ro|rw`, and <none>")
	page := strings.ReplaceAll(string(manPage(cmd)), `\&`, "") // which prints nothing
	for _, text := range []string{"Give *.a or *.b, [[c]](d), <e> or _f_, as in ", "g_*", "--mode ro|rw", "and <none>", "allow '*.a'"} {
		expect.Contains(t, page, text)
	}
	root := &cobra.Command{Use: "root"}
	root.AddCommand(cmd)
	expect.Contains(t, reference(root), "| `--mode ro\\|rw` | ro\\|rw, and \\<none> |\n")
}
