package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/ui"
)

type approveOptions struct {
	yes   bool
	hosts []string
	scope string
}

// answerInfo is the JSON of a call that was approved or rejected.
type answerInfo struct {
	ID       string `json:"id"`
	Approved bool   `json:"approved"`
}

func newToolsApproveCmd(a *app) *cobra.Command {
	var opts approveOptions
	cmd := &cobra.Command{
		Use:   "approve [ID...]",
		Short: "Show a waiting call's exact arguments, and let it run",
		Long: `Show a waiting call's exact arguments, and let it run.

On a terminal it asks before it approves, and without an ID goes through all the
calls that wait. If the call asks for a secret, its value is read from a hidden
prompt or from stdin, unless that secret is stored already. A new secret from
stdin needs --host, or --yes to accept the hosts that the guest proposes.

A connection that waits under --net ask is answered here too. Its host is then
allowed for this sandbox, in the project's sandbox.toml, or in your config.toml.`,
		Example:           "  sandbox tools approve\n  sandbox tools approve k3v7qa --yes\n  gh auth token | sandbox tools approve k3v7qa --host api.github.com",
		Args:              between(0, -1),
		ValidArgsFunction: a.completeQuestions,
	}
	cmd.Flags().BoolVarP(&opts.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringSliceVar(&opts.hosts, "host", nil, "for a new secret, a `HOST[:PORT]` in place of those that the guest proposes")
	choiceFlag(cmd, &opts.scope, "for", "what a host is allowed for", sandbox.Scopes)
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, ids []string) error {
		if opts.scope != "" && !slices.Contains(sandbox.Scopes, opts.scope) {
			return usagef("--for takes one of %s", strings.Join(sandbox.Scopes, ", "))
		}
		asks := !opts.yes && ui.IsTerminal(a.ui.In)
		// Unless the user is asked, the guest would choose what is approved: whatever waits at that moment.
		needsID := func(waiting int) bool { return !asks && waiting > 0 }
		return a.answerCalls(ctx, s, ids, needsID, func(q tools.Question) (*answerInfo, error) { return a.approve(ctx, s, q, opts, asks) })
	})
}

func newToolsRejectCmd(a *app) *cobra.Command {
	var reason string
	var all bool
	cmd := &cobra.Command{
		Use:               "reject [ID...]",
		Short:             "Refuse a waiting call",
		Long:              "Refuse a waiting call. If only one waits, it needs no ID.",
		Example:           "  sandbox tools reject k3v7qa --reason 'not before the review'\n  sandbox tools reject --all",
		Args:              between(0, -1),
		ValidArgsFunction: a.completeQuestions,
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that tells the caller why")
	cmd.Flags().BoolVar(&all, "all", false, "every call that waits")
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, ids []string) error {
		needsID := func(waiting int) bool { return waiting > 1 && !all }
		return a.answerCalls(ctx, s, ids, needsID, func(q tools.Question) (*answerInfo, error) {
			return &answerInfo{q.ID, false}, s.Reject(ctx, q.ID, reason)
		})
	})
}

// answerCalls shows each waiting call with one of these IDs, or without any each that waits, and
// has answer deal with it. answer returns nil for a call that it leaves waiting.
func (a *app) answerCalls(ctx context.Context, s *sandbox.Sandbox, ids []string, needsID func(waiting int) bool, answer func(tools.Question) (*answerInfo, error)) error {
	questions, err := s.WaitingCalls(ctx, ids)
	switch {
	case err != nil:
		return err
	case len(questions) == 0:
		a.ui.Notef("No call is waiting in %s.", s.Name())
	case len(ids) == 0 && needsID(len(questions)):
		return whichCall(questions)
	}
	answers := []answerInfo{}
	defer func() { asJSON(a, answers) }()
	for _, q := range questions {
		a.showQuestion(s.Name(), q)
		if given, err := answer(q); err != nil {
			return err
		} else if given != nil {
			answers = append(answers, *given)
			a.ui.Notef("%s %s.", map[bool]string{true: "Approved", false: "Rejected"}[given.Approved], q.ID)
		}
	}
	return nil
}

func whichCall(questions []tools.Question) error {
	var list strings.Builder
	for _, q := range questions {
		fmt.Fprintf(&list, "%s  %s\n", q.ID, shorten(q.String(), 100))
	}
	return hint.With(hint.WithDetail(usagef("say which of the waiting calls"), list.String()), "give its ID")
}

func (a *app) completeQuestions(cmd *cobra.Command, given []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
	if s, err := a.find(nil); err == nil {
		status, _ := s.Tools(cmd.Context())
		for _, q := range status.Waiting {
			if strings.HasPrefix(q.ID, prefix) && !slices.Contains(given, q.ID) {
				ids = append(ids, cobra.CompletionWithDesc(q.ID, shorten(q.String(), 60)))
			}
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) showQuestion(name string, q tools.Question) {
	a.ui.Notef("%s asks, in call %s:", name, q.ID)
	show := a.ui.Resultf
	if a.json.isOn {
		show = a.ui.Notef
	}
	for line := range strings.Lines(q.Exact()) {
		show("  %s", line)
	}
}

func (a *app) approve(ctx context.Context, s *sandbox.Sandbox, q tools.Question, opts approveOptions, asks bool) (*answerInfo, error) {
	plan, err := s.PlanApproval(q, opts.hosts, asks || opts.yes)
	if err != nil {
		return nil, err
	}
	if secret := plan.Secret; secret != nil {
		which, hosts := map[bool]string{true: "a new", false: "your stored"}[plan.IsNew], strings.Join(secret.Hosts, ", ")
		if plan.IsForTools {
			a.ui.Notef("That gives %s %s to the tools of %s that name it. Its hosts are: %s.", which, secret.Name, s.Name(), hosts)
		} else {
			a.ui.Notef("That lets %s reach %s, and use %s %s there.", s.Name(), hosts, which, secret.Name)
		}
	}
	prompt, scopes := "Approve? [y]es, [n]o, or Enter to leave it waiting: ", map[string]sandbox.Scope{}
	if plan.Scope = sandbox.Scope(opts.scope); q.Host != "" && opts.scope == "" {
		prompt = "Allow? [y]es for this sandbox, for the [p]roject, for [a]ll, [n]o, or Enter to leave it waiting: "
		scopes = map[string]sandbox.Scope{"p": sandbox.ForProject, "project": sandbox.ForProject, "a": sandbox.ForAll, "all": sandbox.ForAll}
	}
	if asks {
		switch word, err := a.readWord(ctx, prompt); {
		case err != nil:
			return nil, err
		case scopes[word] != "":
			plan.Scope = scopes[word]
		case word == "n" || word == "no":
			return &answerInfo{q.ID, false}, s.Reject(ctx, q.ID, "")
		case word != "y" && word != "yes":
			return nil, nil
		}
	}
	return &answerInfo{q.ID, true}, s.Approve(ctx, plan, a.readSecret)
}
