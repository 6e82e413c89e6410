package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/browser"
	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func newBrowserCmd(a *app) *cobra.Command {
	cmd := group("browser", "Keep the sign-ins that agents' browsers use", newBrowserLoginCmd(a), newBrowserLsCmd(a), newBrowserRmCmd(a))
	cmd.Long = `Keep the sign-ins that agents' browsers use.

An identity is cookies and local storage, encrypted on the host. A sandbox whose
sandbox.toml names it under [browser] can lease a browser that has it, with
"tools browser acquire", and never sees a cookie or a password.`
	cmd.GroupID, cmd.Example = groupAccess, "  sandbox browser login work https://example.com/login\n  sandbox browser ls"
	return cmd
}

func browserHome() (browser.Home, error) {
	home, err := config.ProcessEnv().Home()
	return browser.Home(home), err
}

func identityCandidates(context.Context) (found []candidate) {
	if home, err := browserHome(); err == nil {
		for _, name := range home.Names() {
			found = append(found, candidate{name, ""})
		}
	}
	return found
}

type loginOptions struct {
	identity, address, mode string
	allow                   []string
	onlyPrint, trust        bool
}

func newBrowserLoginCmd(a *app) *cobra.Command {
	var opts loginOptions
	cmd := &cobra.Command{
		Use:   "login IDENTITY [URL]",
		Short: "Sign in by hand, and save that as an identity",
		Long: `Sign in by hand, and save that as an identity.

It shows a throwaway desktop with a Chromium that has what the identity had.
Closing that Chromium, or pressing Enter here, saves it. Ctrl-C saves nothing.

It may reach the URL's host, what [browser] and --allow name, and your package
mirrors.`,
		Example: "  sandbox browser login work https://example.com/login\n  sandbox browser login work --net open",
		Args:    between(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.identity, opts.address = args[0], append(args, "")[1]
			return a.login(cmd.Context(), opts)
		},
		ValidArgsFunction: oneOf(identityCandidates),
	}
	choiceFlag(cmd, &opts.mode, "net", "what it may reach", []string{string(policy.Allowlist), string(policy.Open)})
	cmd.Flags().StringSliceVar(&opts.allow, "allow", nil, "let it reach `HOST[:PORT]` too; repeatable")
	cmd.Flags().BoolVar(&opts.onlyPrint, "print", false, "print the desktop's link, and do not open it")
	trustFlag(cmd, &opts.trust)
	return cmd
}

// policy adds the flags and the URL's host to what the project's browsers may reach.
func (o loginOptions) policy(a *app, project string) (p policy.Policy, err error) {
	if o.address != "" {
		u, err := url.Parse(o.address)
		if err := cmp.Or(chromium.CheckURL(o.address), err); err != nil {
			return p, usageError{err}
		}
		o.allow = append(o.allow, u.Host)
	}
	flags, err := parseRules(o.allow, false)
	if err != nil {
		return p, err
	}
	file, err := a.settings(project, o.trust)
	if err != nil {
		return p, err
	}
	grant, err := sandbox.BrowserGrant(file.BrowserGrant())
	if grant != nil {
		p = grant.Policy
	}
	p = policy.Policy{Mode: cmp.Or(policy.Mode(o.mode), p.Mode, policy.Allowlist), Rules: policy.Merge(p.Rules, flags)}
	if err == nil && p.Mode != policy.Open && len(p.Rules) == 0 {
		err = hint.With(usagef("the browser could reach nothing"), "give the URL to sign in at, or add --net open")
	}
	return p, err
}

func (a *app) login(ctx context.Context, opts loginOptions) (err error) {
	if err := spec.CheckIdentity(opts.identity); err != nil {
		return usageError{err}
	}
	m, target, err := a.target(nil)
	if err != nil {
		return err
	}
	allowed, err := opts.policy(a, target.Project)
	if err != nil {
		return err
	}
	slot, err := browser.Home(m.Home).Take(ctx, browser.Lease{Identity: opts.identity, Write: true})
	if err != nil {
		return err
	}
	defer slot.Free()
	state, err := slot.Load(ctx)
	if err != nil {
		return err
	}
	desktop, err := m.SignIn(ctx, allowed)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, desktop.End()) }()
	started := a.ui.Spin("Starting Chromium")
	b, err := browser.Attend(ctx, desktop, state, opts.address)
	if started(); err != nil {
		return err
	}
	defer b.Close()
	if opts.onlyPrint {
		a.ui.Resultf("%s", desktop.Link)
	} else {
		a.showInBrowser(desktop.Link)
	}
	a.ui.Notef("Sign in, then close Chromium or press Enter here. Ctrl-C saves nothing.")

	signingIn, done := context.WithCancel(ctx)
	defer done()
	go func() {
		if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err == nil {
			done()
		}
	}()
	_ = b.WaitUntilClosed(signingIn) // State says so if the browser has ended
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if state, err = b.State(ctx); err == nil {
		err = slot.Save(ctx, state)
	}
	if err != nil {
		return hint.With(fmt.Errorf("%s was not saved: %w", opts.identity, err), "%s", cmp.Or(hint.Of(err), "repeat the command, and press Enter when you have signed in"))
	}
	a.ui.Notef("Saved %s, with %s%s.", opts.identity, cmp.Or(listSites(state.Sites()), "no site"), state.Caveat())
	return nil
}

func listSites(sites []string) string {
	const most = 5
	if len(sites) > most {
		sites = append(sites[:most:most], fmt.Sprintf("%d more", len(sites)-most))
	}
	return ui.Clean(strings.Join(sites, ", "))
}

func newBrowserLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List identities, and the leases of all sandboxes",
		Example: "  sandbox browser ls\n  sandbox browser ls --json | jq -r '.identities[].name'",
		Args:    between(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := browserHome()
			if err != nil {
				return err
			}
			leases, err := home.Leases(cmd.Context())
			if err != nil {
				return err
			}
			identities := home.Identities(cmd.Context())
			switch {
			case asJSON:
				return ui.JSON(a.ui, struct {
					Identities []browser.Identity `json:"identities"`
					Leases     []browser.Lease    `json:"leases"`
				}{identities, leases})
			case len(identities) == 0:
				a.ui.Notef("No identities. `sandbox browser login NAME URL` makes one.")
			default:
				a.ui.Table([]string{"IDENTITY", "SAVED", "SITES"}, identityRows(identities))
			}
			if len(leases) > 0 && len(identities) > 0 {
				a.ui.Resultf("")
			}
			if len(leases) > 0 {
				a.ui.Table([]string{"LEASE", "SANDBOX", "IDENTITY", "ENDS"}, leaseRows(leases))
			}
			return nil
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func identityRows(identities []browser.Identity) (rows [][]ui.Cell) {
	for _, i := range identities {
		if i.Problem != "" {
			rows = append(rows, []ui.Cell{{Text: i.Name}, {Text: "-"}, {Text: i.Problem, Tone: ui.Caution}})
		} else {
			rows = append(rows, ui.Row(i.Name, ui.Ago(i.Saved), cmp.Or(listSites(i.Sites), "-")))
		}
	}
	return rows
}

func leaseRows(leases []browser.Lease) (rows [][]ui.Cell) {
	for _, l := range leases {
		identity, ends := cmp.Or(l.Identity, "-"), ui.Ago(l.Expires)
		if l.Write {
			identity += " (writes)"
		}
		if l.Sandbox == "" {
			ends = "when you have signed in"
		}
		rows = append(rows, ui.Row(l.ID, cmp.Or(l.Sandbox, "-"), identity, ends))
	}
	return rows
}

func newBrowserRmCmd(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rm IDENTITY",
		Short:   "Forget an identity",
		Long:    "Forget an identity's cookies and local storage. The sites are not told.",
		Example: "  sandbox browser rm work",
		Args:    between(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := spec.CheckIdentity(args[0]); err != nil {
				return usageError{err}
			}
			home, err := browserHome()
			if err == nil {
				err = home.Remove(cmd.Context(), args[0])
			}
			if err == nil {
				a.ui.Notef("Removed %s.", args[0])
			}
			return err
		},
		ValidArgsFunction: oneOf(identityCandidates),
	}
}

func browserStatusRows(g *spec.Browser) [][]ui.Cell {
	if g == nil {
		return nil
	}
	return [][]ui.Cell{{{Text: "tool", Tone: ui.Quiet}, {Text: "browser (" + g.Source + ")"}}}
}

// browserToolRows is for `tools ls`.
func browserToolRows(g *spec.Browser) [][]ui.Cell {
	if g == nil {
		return nil
	}
	only, ask := strings.Join(g.Rules.Only, ","), strings.Join(g.Rules.Ask, ",")
	return [][]ui.Cell{ui.Row("browser", "built in", cmp.Or(only, "*"), cmp.Or(ask, "-"), g.Source, "Chromium, for "+listSites(g.Hosts()))}
}
