package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/ui"
)

// approval is one run of `tools approve`.
type approval struct {
	*app
	m       *sandbox.Manager
	sandbox string
	yes     bool
	asks    bool // before it approves
	hosts   []string
}

func newToolsApproveCmd(a *app) *cobra.Command {
	run := approval{app: a}
	cmd := &cobra.Command{
		Use:   "approve [ID...]",
		Short: "Show a waiting call's exact arguments, and let it run",
		Long: `Show a waiting call's exact arguments, and let it run.

On a terminal it asks before it approves, and without an ID goes through all the
calls that wait. If the call asks for a secret, its value is read from a hidden
prompt or from stdin, unless that secret is stored already. A new secret from
stdin needs --host, or --yes to accept the hosts that the guest proposes.`,
		Example: "  sandbox tools approve\n  sandbox tools approve k3v7qa --yes\n  gh auth token | sandbox tools approve k3v7qa --host api.github.com",
		Args:    between(0, -1),
		RunE: func(cmd *cobra.Command, ids []string) (err error) {
			if run.hosts, err = secretHosts(run.hosts); err != nil {
				return usageError{err}
			}
			var questions []tools.Question
			if run.m, run.sandbox, questions, err = a.questions(cmd.Context(), ids); err != nil {
				return err
			}
			// The guest chooses what is waiting at that moment.
			if run.asks = !run.yes && ui.IsTerminal(a.ui.In); !run.asks && len(ids) == 0 && len(questions) > 0 {
				return whichCall(questions)
			}
			for _, q := range questions {
				if err := run.approve(cmd.Context(), q); err != nil {
					return err
				}
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = a.completeQuestions
	cmd.Flags().BoolVarP(&run.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringSliceVar(&run.hosts, "host", nil, "for a new secret, a `HOST[:PORT]` in place of those that the guest proposes")
	return cmd
}

func newToolsRejectCmd(a *app) *cobra.Command {
	var reason string
	var all bool
	cmd := &cobra.Command{
		Use:     "reject [ID...]",
		Short:   "Refuse a waiting call",
		Long:    "Refuse a waiting call. If only one waits, it needs no ID.",
		Example: "  sandbox tools reject k3v7qa --reason 'not before the review'\n  sandbox tools reject --all",
		Args:    between(0, -1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			m, name, questions, err := a.questions(cmd.Context(), ids)
			if err != nil {
				return err
			}
			if len(ids) == 0 && len(questions) > 1 && !all {
				return whichCall(questions)
			}
			for _, q := range questions {
				a.showQuestion(name, q)
				if err := m.AnswerTool(cmd.Context(), name, tools.Answer{ID: q.ID, Reason: reason}); err != nil {
					return err
				}
				a.ui.Notef("Rejected %s.", q.ID)
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = a.completeQuestions
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that tells the caller why")
	cmd.Flags().BoolVar(&all, "all", false, "every call that waits")
	return cmd
}

// questions returns the waiting calls with the given IDs or, without any, all of them.
func (a *app) questions(ctx context.Context, ids []string) (*sandbox.Manager, string, []tools.Question, error) {
	m, target, err := a.target(nil)
	if err != nil {
		return nil, "", nil, err
	}
	status, err := m.ToolStatus(ctx, target.Name)
	if err != nil {
		return nil, "", nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(status.Waiting, func(q tools.Question) bool { return q.ID == id }) {
			return nil, "", nil, tools.NotWaiting(target.Name, id)
		}
	}
	if len(status.Waiting) == 0 {
		a.ui.Notef("No call is waiting in %s.", target.Name)
	}
	return m, target.Name, slices.DeleteFunc(status.Waiting, func(q tools.Question) bool { return len(ids) > 0 && !slices.Contains(ids, q.ID) }), nil
}

func whichCall(questions []tools.Question) error {
	var list strings.Builder
	for _, q := range questions {
		fmt.Fprintf(&list, "%s  %s\n", q.ID, shorten(q.String(), 100))
	}
	return hint.With(hint.WithDetail(usagef("say which of the waiting calls"), list.String()), "give its ID")
}

func (a *app) completeQuestions(cmd *cobra.Command, given []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
	if m, target, err := a.target(nil); err == nil {
		status, _ := m.ToolStatus(cmd.Context(), target.Name)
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
	for line := range strings.Lines(q.Exact()) {
		a.ui.Resultf("  %s", line)
	}
}

func (r approval) approve(ctx context.Context, q tools.Question) error {
	r.showQuestion(r.sandbox, q)
	var give func() error
	if q.Secret != nil {
		var err error
		if give, err = r.planSecret(ctx, q.ID, *q.Secret); err != nil {
			return err
		}
	}
	answer := tools.Answer{ID: q.ID, Approve: true}
	if r.asks {
		switch word, err := r.readWord(ctx, "Approve? [y]es, [n]o, or Enter to leave it waiting: "); {
		case err != nil:
			return err
		case word == "n" || word == "no":
			answer.Approve = false
		case word != "y" && word != "yes":
			return nil
		}
	}
	gives := answer.Approve && give != nil
	if gives {
		if err := give(); err != nil {
			return err
		}
	}
	if err := r.m.AnswerTool(ctx, r.sandbox, answer); err != nil {
		if gives {
			err = fmt.Errorf("%s has been given %s, but %w", r.sandbox, q.Secret.Name, err)
		}
		return err
	}
	r.ui.Notef("%s %s.", map[bool]string{true: "Approved", false: "Rejected"}[answer.Approve], q.ID)
	return nil
}

// planSecret says what approving would give the sandbox, and returns the step that does.
func (r approval) planSecret(ctx context.Context, id string, req tools.SecretRequest) (give func() error, _ error) {
	store, err := secretStore()
	if err != nil {
		return nil, err
	}
	secret, err := store.Get(req.Name)
	isNew, which := errors.Is(err, secrets.ErrNotFound), "your stored"
	switch {
	case isNew:
		if secret, which = (secrets.Entry{Name: req.Name, Source: secrets.Stored, Hosts: r.hosts}), "a new"; len(r.hosts) == 0 {
			if secret.Hosts, err = secretHosts(req.Hosts); err != nil {
				return nil, err
			}
		}
		if len(secret.Hosts) == 0 {
			return nil, secrets.NeedsHost(req.Name)
		}
		if len(r.hosts) == 0 && !r.asks && !r.yes {
			err := usagef("the guest has chosen where %s would be sent: %s", req.Name, strings.Join(secret.Hosts, ", "))
			return nil, hint.With(err, "name the hosts with --host, or accept those with --yes")
		}
	case err != nil:
		return nil, err
	case len(r.hosts) > 0:
		return nil, hint.With(usagef("%s is stored already, with its hosts", req.Name), "drop --host, or first run `sandbox secret set %s --host HOST`", req.Name)
	}
	if hosts := strings.Join(secret.Hosts, ", "); r.m.IsToolSecret(r.sandbox, req.Name) {
		r.ui.Notef("That gives %s %s to the tools of %s that name it. Its hosts are: %s.", which, req.Name, r.sandbox, hosts)
	} else {
		r.ui.Notef("That lets %s reach %s, and use %s %s there.", r.sandbox, hosts, which, req.Name)
	}
	return func() (err error) {
		var value string
		if isNew {
			if value, err = r.readHidden(ctx, "Value of "+req.Name, secrets.MaxInput); err != nil {
				return err
			}
		}
		// The call may have expired or been withdrawn while the user was typing.
		if _, _, _, err := r.questions(ctx, []string{id}); err != nil {
			return err
		}
		if isNew {
			if _, err := store.Set(ctx, secret, value); err != nil {
				return err
			}
		}
		return r.m.GiveSecret(ctx, r.sandbox, req.Name)
	}, nil
}

// readWord takes a line from the terminal, and nothing that was typed before the question.
func (a *app) readWord(ctx context.Context, prompt string) (string, error) {
	_ = unix.IoctlSetInt(int(a.ui.In.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	_, _ = a.ui.Err.WriteString(prompt)
	line, err := interruptibly(ctx, func() ([]byte, error) {
		line := make([]byte, longestLine+1)
		n, err := a.ui.In.Read(line)
		return line[:n], err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return strings.ToLower(strings.TrimSpace(line)), err
}
