package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/browser"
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

func (a *app) identityCandidates(context.Context) (found []candidate) {
	if m, err := a.manager(); err == nil {
		for _, name := range m.Browsers().Names() {
			found = append(found, candidate{name, ""})
		}
	}
	return found
}

// identityInfo is the JSON of login and rm.
type identityInfo struct {
	Name  string   `json:"name"`
	Sites []string `json:"sites,omitempty"`
}

func newBrowserLoginCmd(a *app) *cobra.Command {
	var opts sandbox.LoginOptions
	var onlyPrint bool
	cmd := &cobra.Command{
		Use:   "login IDENTITY [URL]",
		Short: "Sign in by hand, and save that as an identity",
		Long: `Sign in by hand, and save that as an identity.

It shows a throwaway desktop with a Chromium that has what the identity had.
Closing that Chromium, or pressing Enter here, saves it. Ctrl-C saves nothing.

It may reach the URL's host, what [browser] and --allow name, and your package
mirrors.`,
		Example:           "  sandbox browser login work https://example.com/login\n  sandbox browser login work --net open",
		Args:              between(1, 2),
		ValidArgsFunction: oneOf(a.identityCandidates),
	}
	choiceFlag(cmd, (*string)(&opts.Mode), "net", "what it may reach", []string{string(policy.Allowlist), string(policy.Open)})
	cmd.Flags().StringSliceVar(&opts.Allow, "allow", nil, "let it reach `HOST[:PORT]` too; repeatable")
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the desktop's link, and do not open it")
	a.trustFlag(cmd)
	opts.Show = func(link string, done func()) {
		a.showLink(link, onlyPrint)
		a.ui.Notef("Sign in, then close Chromium or press Enter here. Ctrl-C saves nothing.")
		go func() {
			if _, err := bufio.NewReader(a.ui.In).ReadString('\n'); err == nil {
				done()
			}
		}()
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		opts.Identity, opts.URL = args[0], append(args, "")[1]
		saved, err := m.Login(ctx, opts)
		if err == nil {
			asJSON(a, identityInfo{opts.Identity, saved.Sites()})
			a.ui.Notef("Saved %s, with %s%s.", opts.Identity, cmp.Or(listSites(saved.Sites()), "no site"), saved.Caveat())
		}
		return err
	})
}

func listSites(sites []string) string {
	const most = 5
	if len(sites) > most {
		sites = append(sites[:most:most], fmt.Sprintf("%d more", len(sites)-most))
	}
	return ui.Clean(strings.Join(sites, ", "))
}

func newBrowserLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List identities, and the leases of all sandboxes",
		Example: "  sandbox browser ls\n  sandbox browser ls --json | jq -r '.identities[].name'",
		Args:    between(0, 0),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		home := m.Browsers()
		leases, err := home.Leases(ctx)
		if err != nil {
			return err
		}
		identities := home.Identities(ctx)
		switch {
		case asJSON(a, struct {
			Identities []browser.Identity `json:"identities"`
			Leases     []browser.Lease    `json:"leases"`
		}{identities, leases}):
			return nil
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
	})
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
	cmd := &cobra.Command{
		Use:               "rm IDENTITY",
		Short:             "Forget an identity",
		Long:              "Forget an identity's cookies and local storage. The sites are not told.",
		Example:           "  sandbox browser rm work",
		Args:              between(1, 1),
		ValidArgsFunction: oneOf(a.identityCandidates),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		err := m.RemoveIdentity(ctx, args[0])
		if err == nil {
			asJSON(a, identityInfo{Name: args[0]})
			a.ui.Notef("Removed %s.", args[0])
		}
		return err
	})
}

// browserToolRows is for `tools ls`.
func browserToolRows(g *spec.Browser) [][]ui.Cell {
	if g == nil {
		return nil
	}
	only, ask := strings.Join(g.Rules.Only, ","), strings.Join(g.Rules.Ask, ",")
	return [][]ui.Cell{ui.Row("browser", "built in", cmp.Or(only, "*"), cmp.Or(ask, "-"), g.Source, "Chromium, for "+listSites(g.Hosts()))}
}
