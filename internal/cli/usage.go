package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
)

// usageError marks a mistake in how a command was typed.
func usageError(err error) error { return errcode.Usage.Wrap(err) }

func usagef(format string, args ...any) error { return usageError(fmt.Errorf(format, args...)) }

// between accepts from least to most arguments; a negative most means any number.
func between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return hint.With(usagef("too few arguments"), "usage: %s", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return hint.With(usagef("unexpected argument %q", args[most]), "usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// group returns a command that only holds others. Unlike cobra's own, it
// treats an unknown subcommand as wrong usage at every level.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return unknownCommand(cmd, args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// synonyms maps other tools' commands to ours. They are suggested before any similar spelling.
var synonyms = map[string]string{
	"sandbox jobs": "ps", "sandbox start": "up", "sandbox create": "up", "sandbox resume": "up",
	"sandbox stop": "down", "sandbox pause": "suspend",
	"sandbox delete": "rm", "sandbox remove": "rm", "sandbox net add": "allow", "sandbox net rm": "deny",
}

func unknownCommand(parent *cobra.Command, name string) error {
	err := usagef("unknown command %q", name)
	if meant, ok := synonyms[parent.CommandPath()+" "+name]; ok {
		return hint.With(err, "did you mean `%s %s`?", parent.CommandPath(), meant)
	}
	var names []string
	for _, sub := range parent.Commands() {
		names = append(names, sub.Name())
	}
	if nearest := suggest.Likely(name, names); nearest != "" {
		return hint.With(err, "did you mean `%s %s`?", parent.CommandPath(), nearest)
	}
	return hint.With(err, "see `%s --help`", parent.CommandPath())
}

// wrapFlags makes usage fit 80 columns. Doing that with a usage template would
// keep the linker from dropping unused methods: half as much binary again.
func wrapFlags(usage func(*cobra.Command) error) func(*cobra.Command) error {
	return func(cmd *cobra.Command) error {
		out := cmd.OutOrStderr()
		var text strings.Builder
		cmd.SetOut(&text)
		err := usage(cmd)
		cmd.SetOut(out)
		local, inherited := cmd.LocalFlags(), cmd.InheritedFlags()
		wrapped := strings.Replace(text.String(), local.FlagUsages(), local.FlagUsagesWrapped(80), 1)
		wrapped = strings.Replace(wrapped, inherited.FlagUsages(), inherited.FlagUsagesWrapped(80), 1)
		if cmd.HasSubCommands() && cmd.Use == cmd.Name() { // a group runs only to refuse
			wrapped = strings.Replace(wrapped, "\n  "+cmd.UseLine()+"\n", "\n", 1)
		}
		_, _ = io.WriteString(out, wrapped)
		return err
	}
}
