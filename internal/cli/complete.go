package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/ui"
)

// A Tab offers only what this machine's files and running supervisors can tell:
// it starts no VM, uses no network and trusts nothing. An argument or a flag
// that says nothing of its completion gets none, not even files.

// tabTimeout is how long a supervisor that hangs may hold up a prompt.
const tabTimeout = time.Second

// candidate is a word that a Tab may offer.
type candidate struct{ word, description string }

// lister finds candidates. A Tab has nowhere to show an error, so it has none.
type lister func(context.Context) []candidate

// anyOf completes every argument, or a flag's value, from list.
func anyOf(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), tabTimeout)
		defer cancel()
		return offer(list(ctx), args, prefix)
	}
}

// oneOf completes the first argument from list.
func oneOf(list lister) cobra.CompletionFunc { return onlyFirst(anyOf(list)) }

func onlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

// offer returns the candidates that start with prefix and have not been given.
func offer(candidates []candidate, given []string, prefix string) (words []string, _ cobra.ShellCompDirective) {
	seen := map[string]bool{}
	for _, c := range candidates {
		if strings.HasPrefix(c.word, prefix) && isInert(c.word) && !seen[c.word] && !slices.Contains(given, c.word) {
			seen[c.word] = true
			words = append(words, cobra.CompletionWithDesc(c.word, ui.Clean(c.description)))
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// isInert reports whether a shell can do no harm with word. A guest names notes,
// and bash puts what several candidates share on the line without quoting it,
// where the next Tab evaluates it.
func isInert(word string) bool {
	return word != "" && word == strings.Trim(word, " ") && word[0] != '-' && !strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) && !strings.ContainsRune(" +,-./:@_", r)
	})
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// completeFlags completes the values of flags, without regard to the positional arguments.
func completeFlags(cmd *cobra.Command, complete cobra.CompletionFunc, flags ...string) {
	for _, flag := range flags {
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, nil, prefix)
		})
	}
}

// completeCommand completes as before does up to "--", and then offers files,
// since a sandbox has the project's.
func completeCommand(before cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		// While it completes, cobra parses a "--" of its own, so ArgsLenAtDash cannot tell.
		if slices.Contains(os.Args[:len(os.Args)-1], "--") {
			return completeFiles(cmd, args, prefix)
		}
		return before(cmd, args, prefix)
	}
}

// completePlace offers files or, where none fits, NAME: for each sandbox. No
// shell offers both at once.
func (a *app) completePlace(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if files, _ := filepath.Glob(prefix + "*"); len(files) == 0 {
		if names, _ := anyOf(a.sandboxCandidates)(cmd, nil, prefix); len(names) > 0 {
			for i, name := range names {
				names[i] = strings.Replace(name, "\t", ":\t", 1)
			}
			return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
	}
	return completeFiles(cmd, args, prefix)
}

// orImageFile completes files instead when the reference begins like a path.
func orImageFile(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if strings.IndexAny(prefix, "./~") == 0 {
			return completeFiles(cmd, args, prefix)
		}
		return complete(cmd, args, prefix)
	}
}
