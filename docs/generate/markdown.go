package main

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// slug names a command's man page, and its heading in the reference.
func slug(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

var markup = regexp.MustCompile(`[][\\*<|]|\b_|_\b`)

// prose keeps Markdown from finding markup in help, which is plain text but for
// `code` and indented blocks.
func prose(text string) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		if strings.HasPrefix(paragraph, "  ") {
			paragraphs[i] = code("", paragraph)
			continue
		}
		spans := strings.Split(paragraph, "`")
		for j := 0; j < len(spans); j += 2 {
			spans[j] = markup.ReplaceAllString(spans[j], `\$0`)
		}
		paragraphs[i] = strings.Join(spans, "`")
	}
	return strings.Join(paragraphs, "\n\n")
}

// code returns a block of code, without the indentation that it has in the help.
func code(language, text string) string {
	return "```" + language + strings.ReplaceAll("\n"+text, "\n  ", "\n") + "\n```"
}

func description(cmd *cobra.Command) string {
	text := prose(cmp.Or(cmd.Long, cmd.Short+"."))
	if len(cmd.Aliases) > 0 {
		text += "\n\nAlso called `" + strings.Join(cmd.Aliases, "`, `") + "`."
	}
	return text
}

func synopsis(cmd *cobra.Command) string {
	if cmd.HasSubCommands() && cmd.Use == cmd.Name() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

// option is a flag as the help shows it.
type option struct{ name, usage string }

func options(cmd *cobra.Command) (all []option) {
	add := func(flag *pflag.Flag) {
		// Asking pflag for the one line keeps its rules for values and defaults.
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		set.AddFlag(flag)
		if name, usage, ok := strings.Cut(strings.TrimSpace(set.FlagUsages()), "   "); ok {
			all = append(all, option{name, prose(strings.TrimSpace(usage))})
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return all
}
