package cli

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/e2b"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
)

func newServeCmd(a *app) *cobra.Command {
	var opts e2b.Options
	var up upFlags
	var printEnv, printCerts, onlyTLS bool
	cmd := &cobra.Command{
		Use:     "serve [--env]",
		Short:   "Answer E2B's SDKs with sandboxes on this computer",
		GroupID: groupManage,
		Long: `Serve the API of E2B, so that a program written for its Python or JavaScript
SDK runs here unchanged. --env prints the variables that point it here.

Each sandbox is an ordinary one without a project. It has the settings of these
flags and of your config.toml; a client can ask for less, but not for more.`,
		Example: "  sandbox serve --pool 2 &\n  eval \"$(sandbox serve --env)\"\n  python my_agent.py",
		Args:    between(0, 0),

		ValidArgsFunction: cobra.NoFileCompletions,
	}
	up.addSettings(a, cmd, func(s spec.Setting) bool {
		return !s.OnlyUp && !slices.Contains([]string{"port", "sync", "agent"}, s.Name)
	})
	flags := cmd.Flags()
	flags.StringVar(&up.Memory, "memory", "", "the vault `DIR` that each has at /memory")
	completeFlags(cmd, completeFolders, "memory")
	flags.StringVar(&opts.Listen, "listen", "127.0.0.1:49982", "the `ADDRESS`; any but loopback takes only TLS")
	flags.StringVar(&opts.Domain, "domain", "e2b.localhost", "the `NAME` below which it is reached over TLS")
	flags.IntVar(&opts.Pool, "pool", 0, "keep `N` sandboxes started ahead")
	flags.IntVar(&opts.Max, "max", 32, "refuse to run more than `N` sandboxes")
	flags.BoolVar(&opts.SuspendsOnExit, "suspend-on-exit", false, "suspend the sandboxes before it ends, as a container needs")
	flags.BoolVar(&printEnv, "env", false, "print the variables for clients, as lines of shell")
	flags.BoolVar(&printCerts, "certs", false, "print the bundle of certificates that --env names, for a client elsewhere")
	flags.BoolVar(&onlyTLS, "tls", false, "with --env, leave out the URLs for plain HTTP")
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) (err error) {
		if printEnv {
			return a.printServeEnv(ctx, m, onlyTLS)
		}
		if printCerts {
			return a.printServeCerts(m)
		}
		var isName bool
		switch opts.Domain, isName = policy.Canonical(opts.Domain); {
		case !isName:
			return hint.With(usagef("--domain takes a name"), "give one such as sandboxes.example.com, without a port")
		case opts.Max < 1 || opts.Pool < 0 || opts.Pool > opts.Max:
			return hint.With(usagef("--pool is from 0 to --max, which is at least 1"), "lower --pool, or raise --max")
		case onlyTLS:
			return hint.With(usagef("--tls is for --env"), "the server always takes TLS too")
		}
		if opts.Up, err = up.parse(a); err != nil {
			return err
		}
		return e2b.Serve(ctx, m, opts, func(e e2b.Endpoint) {
			if !asJSON(a, map[string]string{"address": e.Address}) {
				a.ui.Notef("Listening at %s. `sandbox serve --env` prints what its clients need.", e.Address)
			}
		})
	})
}

func (a *app) printServeEnv(ctx context.Context, m *sandbox.Manager, onlyTLS bool) error {
	listens := e2b.AwaitServer(ctx, m)
	env, err := e2b.Variables(m, onlyTLS)
	if err == nil && !listens {
		a.ui.Warnf("these are of the last server, which does not answer; start one with `sandbox serve`")
	}
	if err != nil || asJSON(a, env) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		a.ui.Resultf("export %s='%s'", name, strings.ReplaceAll(env[name], "'", `'\''`))
	}
	return nil
}

func (a *app) printServeCerts(m *sandbox.Manager) error {
	env, err := e2b.Variables(m, true)
	if err != nil {
		return err
	}
	bundle, err := os.ReadFile(env["SSL_CERT_FILE"])
	if err != nil || asJSON(a, map[string]string{"certificates": string(bundle)}) {
		return err
	}
	_, err = a.ui.Out.Write(bundle)
	return err
}
