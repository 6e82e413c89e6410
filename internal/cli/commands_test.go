package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// eachCommand runs check on every command that the help shows.
func eachCommand(t *testing.T, check func(t *testing.T, cmd *cobra.Command)) {
	for queue := []*cobra.Command{Commands()}; len(queue) > 0; queue = queue[1:] {
		if cmd := queue[0]; !cmd.Hidden {
			t.Run(cmd.CommandPath(), func(t *testing.T) { check(t, cmd) })
			queue = append(queue, cmd.Commands()...)
		}
	}
}

func TestEveryCommandHasAGroupAndAnExample(t *testing.T) {
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		if cmd.Parent() == cmd.Root() && !cmd.Root().ContainsGroup(cmd.GroupID) {
			t.Error("it needs a GroupID")
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Error("it needs an Example that uses it")
		}
	})
}

func TestExamplesUseFlagsThatExist(t *testing.T) {
	invocation := regexp.MustCompile(`\bsandbox ([^|&>)#'"\n]*)`)
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		for _, match := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			used, args, _ := Commands().Find(strings.Fields(match[1]))
			if !used.HasParent() {
				t.Errorf("%q is no command", match[0])
			}
			if dash := slices.Index(args, "--"); dash >= 0 {
				args = args[:dash]
			}
			for _, arg := range args {
				if name, long := strings.CutPrefix(arg, "--"); long && used.Flag(strings.Split(name, "=")[0]) == nil {
					t.Errorf("%s has no flag %s", used.CommandPath(), arg)
				}
			}
		}
	})
}

func TestHelpFits80Columns(t *testing.T) {
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		var help strings.Builder
		cmd.SetOut(&help)
		cmd.InitDefaultHelpFlag()
		if err := cmd.Help(); err != nil || help.Len() == 0 {
			t.Fatalf("it has no help: %v", err)
		}
		for line := range strings.SplitSeq(help.String(), "\n") {
			if len([]rune(line)) > 80 {
				t.Errorf("too wide: %s", line)
			}
		}
	})
}

// By default a Tab offers nothing. That is right where there is no argument, and
// for a flag that takes no path.
func TestEveryCompletionIsDeliberate(t *testing.T) {
	path := regexp.MustCompile(`(?i)\b(file|dir|folder|path)\b`)
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		takesArguments := strings.Contains(strings.TrimSuffix(cmd.Use, " [flags]"), " ")
		if takesArguments && cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
			t.Error("its arguments need a ValidArgsFunction: see complete.go, or say cobra.NoFileCompletions")
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			value, _ := pflag.UnquoteUsage(flag)
			if _, ok := cmd.GetFlagCompletionFunc(flag.Name); !ok && path.MatchString(value) {
				t.Errorf("--%s %s needs completeFlags, with completeFiles or completeFolders", flag.Name, value)
			}
		})
	})
}

func TestEveryCommandTakesJSONUnlessItsOutputIsSomethingElse(t *testing.T) {
	others := []string{"shell", "attach", "ssh", "mcp", "logs", "completion", "help", "desktop open", "desktop screenshot", "memory graph"}
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		isGroup := cmd.HasSubCommands() && cmd.Use == cmd.Name()
		if want := !isGroup && !slices.Contains(others, strings.TrimPrefix(cmd.CommandPath(), "sandbox ")); (cmd.Flag("json") != nil) != want {
			t.Errorf("it should take --json: %t", want)
		}
	})
}

func TestACommandLineBuildsOnlyItsOwnCommand(t *testing.T) {
	for _, c := range topCommands {
		if built := newRoot(&app{}, []string{c.name, "--help"}).Commands(); len(built) != 1 || built[0].Name() != c.name {
			t.Errorf("%s builds %d commands, and first %s", c.name, len(built), built[0].Name())
		}
	}
}
