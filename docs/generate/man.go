package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
)

// manPage has no date, so that a release can be reproduced. cobra/doc would
// take help for Markdown, and show flags as --allow=[].
func manPage(cmd *cobra.Command) []byte {
	var page bytes.Buffer
	fmt.Fprintf(&page, "%% %q \"1\" \"\" \"sandbox\"\n", strings.ToUpper(slug(cmd)))
	fmt.Fprintf(&page, "# NAME\n%s - %s\n\n", slug(cmd), prose(cmd.Short))
	fmt.Fprintf(&page, "# SYNOPSIS\n`%s`\n\n# DESCRIPTION\n%s\n\n", synopsis(cmd), description(cmd))
	if cmd.HasSubCommands() {
		page.WriteString("# COMMANDS\n")
	}
	for _, sub := range children(cmd) {
		fmt.Fprintf(&page, "**%s**(1)\n: %s\n\n", slug(sub), prose(sub.Short))
	}
	for i, o := range options(cmd) {
		if i == 0 {
			page.WriteString("# OPTIONS\n")
		}
		fmt.Fprintf(&page, "`%s`\n: %s\n\n", o.name, o.usage)
	}
	fmt.Fprintf(&page, "# EXAMPLES\n%s\n\n", code("", cmd.Example))
	if cmd.HasParent() {
		fmt.Fprintf(&page, "# SEE ALSO\n**%s**(1)\n", slug(cmd.Parent()))
	}
	return md2man.Render(page.Bytes())
}
