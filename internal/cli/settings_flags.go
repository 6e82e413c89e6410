package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/stopwatch"
)

// upFlags are the flags of every command that takes settings.
type upFlags struct {
	sandbox.UpFlags
	restart, cold, noInstall bool
	// values return what each flag of spec.Table was given.
	values map[string]func() []string
}

// addSettings adds the flags of the rows of spec.Table that keep accepts.
func (f *upFlags) addSettings(a *app, cmd *cobra.Command, keep func(spec.Setting) bool) {
	f.values = map[string]func() []string{}
	for _, setting := range spec.Table {
		for _, input := range setting.Inputs() {
			if input.Flag != "" && keep(setting) {
				f.addInput(a, cmd, setting, input)
			}
		}
	}
}

// addInput shows the default without setting it: only what is given is remembered.
func (f *upFlags) addInput(a *app, cmd *cobra.Command, setting spec.Setting, input spec.Input) {
	flags, usage := cmd.Flags(), input.Usage
	if input.Choices != nil {
		usage += ": " + strings.Join(input.Choices, ", ")
	}
	if fallback := setting.Default(); fallback != "" {
		usage += " (default " + fallback + ")"
	}
	switch {
	case input.Form.IsRepeated():
		add := flags.StringSliceP
		if input.Form == spec.Variables {
			add = flags.StringArrayP // a value may hold commas
		}
		list := add(input.Flag, input.Short, nil, usage)
		f.values[input.Flag] = func() []string { return *list }
	case input.Form == spec.Switch:
		var given []string
		flags.BoolFuncP(input.Flag, input.Short, usage, func(text string) error {
			given = []string{text}
			return nil
		})
		f.values[input.Flag] = func() []string { return given }
	default:
		text := flags.StringP(input.Flag, input.Short, "", usage)
		f.values[input.Flag] = func() []string {
			if !flags.Changed(input.Flag) {
				return nil
			}
			return []string{*text}
		}
	}
	if complete := a.completionOf(setting, input); complete != nil {
		completeFlags(cmd, complete, input.Flag)
	}
}

// completionOf returns nil for a flag with nothing to offer.
func (a *app) completionOf(setting spec.Setting, input spec.Input) cobra.CompletionFunc {
	switch {
	case input.Choices != nil:
		return cobra.FixedCompletions(input.Choices, cobra.ShellCompDirectiveNoFileComp)
	case input.Form == spec.Path || input.Form == spec.FileContents:
		return completeFiles
	case setting.Name == "image":
		return orImageFile(anyOf(a.containerCandidates))
	case setting.Name == "secret":
		return anyOf(a.secretCandidates)
	case setting.Name == "agent":
		return anyOf(a.agentCandidates)
	}
	return nil
}

// named keeps the settings with these names.
func named(names ...string) func(spec.Setting) bool {
	return func(s spec.Setting) bool { return slices.Contains(names, s.Name) }
}

// addTo adds the flags of up, or those that run and reset share with it.
func (f *upFlags) addTo(a *app, cmd *cobra.Command) {
	f.addSettings(a, cmd, func(s spec.Setting) bool { return !s.OnlyUp || cmd.Name() == "up" })
	flags := cmd.Flags()
	flags.StringArrayVar(&f.ReadOnly, "ro-disk", nil, "pack a folder, as `DIR:GUEST`, on a disk that the guest cannot change; repeat it for more, or give \"none\"")
	flags.StringVar(&f.Memory, "memory", "", "the vault `DIR` that it has at /memory (default: the project's, if any)")
	flags.StringArrayVarP(&f.Volumes, "volume", "v", nil, "share a folder, live: `HOST:GUEST[:ro]`; see \"sandbox mount\"")
	completeFlags(cmd, completeFolders, "ro-disk", "memory", "volume")
	flags.BoolVar(&f.cold, "cold", false, "boot the kernel this once, instead of restoring a template")
	flags.BoolVar(&f.noInstall, "no-install", false, "leave out the project's install commands this once")
	flags.BoolFunc("verbose", "say where the time goes", func(text string) error {
		verbose, err := strconv.ParseBool(text)
		if a.watch = nil; verbose {
			a.watch = stopwatch.Start()
		}
		return err
	})
	a.trustFlag(cmd)
}

func (f *upFlags) parse(a *app) (sandbox.UpOptions, error) {
	m, err := a.manager()
	if err != nil {
		return sandbox.UpOptions{}, err
	}
	if f.Settings == nil {
		f.Settings = map[string][]string{}
	}
	for flag, given := range f.values {
		f.Settings[flag] = append(f.Settings[flag], given()...)
	}
	opts, err := m.ParseUpFlags(f.UpFlags)
	opts.Restart, opts.Cold, opts.NoInstall = f.restart, f.cold, f.noInstall
	return opts, err
}

// choiceFlag adds a flag whose default is the first of its choices.
func choiceFlag(cmd *cobra.Command, value *string, name, usage string, choices []string) {
	cmd.Flags().StringVar(value, name, "", usage+": "+strings.Join(choices, ", ")+" (default "+choices[0]+")")
	completeFlags(cmd, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp), name)
}
