package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// reference returns docs/commands.md.
func reference(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("# Commands\n\nThis is what `sandbox COMMAND --help` says. `go run ./docs/generate` writes it.\n")
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, "\n| %s | |\n|---|---|\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range children(root) {
			if cmd.GroupID == group.ID {
				page.WriteString(indexRow(cmd))
			}
		}
	}
	for _, cmd := range tree(root)[1:] {
		level := strings.Repeat("#", len(strings.Fields(cmd.CommandPath())))
		fmt.Fprintf(&page, "\n%s %s\n\n`%s`\n\n%s\n", level, cmd.CommandPath(), synopsis(cmd), description(cmd))
		if cmd.HasSubCommands() {
			page.WriteString("\n| Command | |\n|---|---|\n")
		}
		for _, sub := range children(cmd) {
			page.WriteString(indexRow(sub))
		}
		for i, o := range options(cmd) {
			if i == 0 {
				page.WriteString("\n| Flag | |\n|---|---|\n")
			}
			fmt.Fprintf(&page, "| `%s` | %s |\n", strings.ReplaceAll(o.name, "|", `\|`), o.usage)
		}
		fmt.Fprintf(&page, "\n%s\n", code("sh", cmd.Example))
	}
	return page.String()
}

func indexRow(cmd *cobra.Command) string {
	return fmt.Sprintf("| [`%s`](#%s) | %s |\n", cmd.Name(), slug(cmd), prose(cmd.Short))
}
