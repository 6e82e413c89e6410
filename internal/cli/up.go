package cli

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/stopwatch"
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
  sandbox up big --cpus 8 --ram 16G
  sandbox up --allow example.com --secret API_KEY -p 3000`,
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
			defer a.reportTimes()
			outcome, err := m.Up(cmd.Context(), &target, up)
			if err == nil {
				_, err = m.Sync(cmd.Context(), target.Name, up)
			}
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
	opts.addTo(a, cmd)
	cmd.Flags().Var(idleValue{&opts.flags.Idle}, "idle", "suspend it after this long with no command, connection or busy process (default never)")
	cmd.Flags().BoolVar(&opts.restart, "restart", false, "reboot if a change of settings needs it")
	return cmd
}

// upOptions are the flags of every command that can start a sandbox.
type upOptions struct {
	flags                sandbox.Settings
	readOnly             []spec.ReadOnlyDisk
	restart, trust, cold bool
	memory               string
	volumes              []string
	leave                sandbox.Leave
	network              networkOptions
}

// addTo shows the defaults without setting them: only what is given is remembered.
func (o *upOptions) addTo(a *app, cmd *cobra.Command) {
	d := sandbox.Defaults
	choiceFlag(cmd, &o.flags.Profile, "profile", "the system", sandbox.Profiles)
	a.imageFlag(cmd, &o.flags)
	choiceFlag(cmd, &o.flags.Init, "init", "the guest's PID 1", sandbox.Inits)
	choiceFlag(cmd, &o.flags.Sync, "sync", "when your changes are sent", sandbox.SyncModes)
	readOnlyFlag(cmd, &o.readOnly)
	cmd.Flags().Var(countValue{&o.flags.CPUs}, "cpus", "virtual CPUs (default "+strconv.Itoa(d.CPUs)+")")
	cmd.Flags().Var(sizeValue{&o.flags.RAM}, "ram", "RAM, taken from the host only as it is used (default "+d.RAM.String()+")")
	cmd.Flags().Var(sizeValue{&o.flags.Disk}, "disk", "the most that its sparse disk can hold (default "+d.Disk.String()+")")
	choiceFlag(cmd, &o.flags.Driver, "driver", "the VMM", sandbox.Drivers)
	cmd.Flags().StringVar(&o.flags.Agent, "agent", "", "give it a coding agent, with its key held outside: claude, codex, a preset `NAME` of yours, or none")
	_ = cmd.RegisterFlagCompletionFunc("agent", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return harness.Names(config.ProcessEnv()), cobra.ShellCompDirectiveNoFileComp
	})
	o.network.addTo(cmd)
	cmd.Flags().StringVar(&o.memory, "memory", "", "the vault `DIR` that it has at /memory (default: the project's, if any)")
	cmd.Flags().StringArrayVarP(&o.volumes, "volume", "v", nil, "share a folder, live: `HOST:GUEST[:ro]`; see \"sandbox mount\"")
	completeFlags(cmd, completeFolders, "memory", "volume")
	cmd.Flags().BoolVar(&o.cold, "cold", false, "boot the kernel this once, instead of restoring a template")
	cmd.Flags().BoolFunc("verbose", "say where the time goes", func(text string) error {
		verbose, err := strconv.ParseBool(text)
		if a.watch = nil; verbose {
			a.watch = stopwatch.Start()
		}
		return err
	})
	trustFlag(cmd, &o.trust)
}

// reportTimes prints what --verbose has recorded.
func (a *app) reportTimes() {
	if a.watch == nil {
		return
	}
	var total time.Duration
	for _, lap := range a.watch.Laps {
		total += lap.Took
		a.ui.Notef("%9.1f ms  %s", lap.Took.Seconds()*1000, lap.Name)
	}
	a.ui.Notef("%9.1f ms  in all", total.Seconds()*1000)
}

func (o *upOptions) resolve(a *app) (_ sandbox.UpOptions, err error) {
	if o.flags.Network, err = o.network.resolve(); err != nil {
		return sandbox.UpOptions{}, err
	}
	if agent := o.flags.Agent; agent != "" && agent != sandbox.NoAgent {
		if _, err := harness.Load(config.ProcessEnv(), agent); err != nil {
			return sandbox.UpOptions{}, usageError{err}
		}
	}
	if err := o.flags.Check(); err != nil {
		return sandbox.UpOptions{}, usageError{err}
	}
	if err := checkMemoryFlag(o.memory); err != nil {
		return sandbox.UpOptions{}, err
	}
	mounts, err := a.parseMounts(o.volumes)
	if err != nil {
		return sandbox.UpOptions{}, err
	}
	load := func(project string) (config.File, error) { return a.settings(project, o.trust) }
	return sandbox.UpOptions{Flags: o.flags, ReadOnly: o.readOnly, Mounts: mounts, Restart: o.restart, Cold: o.cold, Memory: o.memory, Leave: o.leave, Load: load}, nil
}
