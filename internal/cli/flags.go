package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
)

// choiceFlag adds a flag whose default is the first of its choices.
func choiceFlag(cmd *cobra.Command, value *string, name, usage string, choices []string) {
	cmd.Flags().StringVar(value, name, "", usage+": "+strings.Join(choices, ", ")+" (default "+choices[0]+")")
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

type sizeValue struct{ size *spec.Size }

func (v sizeValue) Type() string   { return "size" }
func (v sizeValue) String() string { return v.size.String() }

func (v sizeValue) Set(text string) (err error) {
	*v.size, err = spec.ParseSize(text)
	return err
}

type countValue struct{ n *int }

func (v countValue) Type() string   { return "int" }
func (v countValue) String() string { return strconv.Itoa(*v.n) }

func (v countValue) Set(text string) (err error) {
	if *v.n, err = strconv.Atoi(text); err != nil || *v.n < 1 {
		return errors.New("it takes a whole number from 1 up")
	}
	return nil
}

type idleValue struct{ seconds *int }

func (v idleValue) Type() string   { return "duration" }
func (v idleValue) String() string { return strconv.Itoa(*v.seconds) }

func (v idleValue) Set(text string) error {
	switch d, err := time.ParseDuration(text); {
	case text == "never" || err == nil && d == 0:
		*v.seconds = sandbox.Never
	case err == nil && d >= time.Second:
		*v.seconds = int(d / time.Second)
	default:
		return errors.New("it takes a second or more, as in 30m, or never")
	}
	return nil
}

// listOf is [] in the output of --json, and never null.
func listOf[T any](items []T) []T { return append([]T{}, items...) }
