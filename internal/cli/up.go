package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newUpCmd(a *app) *cobra.Command {
	var opts upOptions
	cmd := &cobra.Command{
		Use:     "up [NAME]",
		Short:   "Create or start a sandbox",
		GroupID: groupDaily,
		Long: `Create or start a sandbox, and return when commands can run in it.

A sandbox remembers these flags. If it is running with other settings, up fails
unless --restart allows a reboot.`,
		Example: `  sandbox up
  sandbox up big --cpus 8 --ram 16G`,
		Args: between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			up, err := opts.resolve(a)
			if err != nil {
				return err
			}
			outcome, err := m.Up(cmd.Context(), &target, up)
			switch {
			case err != nil:
				return err
			case outcome == sandbox.Unchanged:
				a.ui.Notef("%s is already up.", target.Name)
			default:
				a.ui.Notef("%s is up (%s).", target.Name, outcome)
			}
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	opts.addTo(cmd)
	cmd.Flags().BoolVar(&opts.restart, "restart", false, "reboot if a change of settings needs it")
	return cmd
}

// upOptions are the flags of every command that can start a sandbox.
type upOptions struct {
	flags          sandbox.Settings
	restart, trust bool
}

// addTo shows the defaults without setting them: only what is given is remembered.
func (o *upOptions) addTo(cmd *cobra.Command) {
	d := sandbox.Defaults
	choiceFlag(cmd, &o.flags.Profile, "profile", "the system", sandbox.Profiles)
	cmd.Flags().Var(countValue{&o.flags.CPUs}, "cpus", "virtual CPUs (default "+strconv.Itoa(d.CPUs)+")")
	cmd.Flags().Var(sizeValue{&o.flags.RAM}, "ram", "RAM, taken from the host only as it is used (default "+d.RAM.String()+")")
	cmd.Flags().Var(sizeValue{&o.flags.Disk}, "disk", "the most that its sparse disk can hold (default "+d.Disk.String()+")")
	choiceFlag(cmd, &o.flags.Driver, "driver", "the VMM", sandbox.Drivers)
	trustFlag(cmd, &o.trust)
}

func (o *upOptions) resolve(a *app) (sandbox.UpOptions, error) {
	if err := o.flags.Check(); err != nil {
		return sandbox.UpOptions{}, usageError{err}
	}
	load := func(project string) (config.File, error) { return a.settings(project, o.trust) }
	return sandbox.UpOptions{Flags: o.flags, Restart: o.restart, Load: load}, nil
}

// choiceFlag adds a flag whose default is the first of its choices.
func choiceFlag(cmd *cobra.Command, value *string, name, usage string, choices []string) {
	cmd.Flags().StringVar(value, name, "", usage+": "+strings.Join(choices, ", ")+" (default "+choices[0]+")")
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

type sizeValue struct{ size *config.Size }

func (v sizeValue) Type() string   { return "size" }
func (v sizeValue) String() string { return v.size.String() }

func (v sizeValue) Set(text string) (err error) {
	*v.size, err = config.ParseSize(text)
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
