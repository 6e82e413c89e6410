package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
)

// WaitingCalls returns the tool calls with these IDs or, without any, all that wait for the user.
func (s *Sandbox) WaitingCalls(ctx context.Context, ids []string) ([]tools.Question, error) {
	status, err := s.Tools(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(status.Waiting, func(q tools.Question) bool { return q.ID == id }) {
			return nil, errcode.NotFound.Wrap(tools.NotWaiting(s.Name(), id))
		}
	}
	return slices.DeleteFunc(status.Waiting, func(q tools.Question) bool { return len(ids) > 0 && !slices.Contains(ids, q.ID) }), nil
}

// Approval is what approving a waiting call would do.
type Approval struct {
	Call tools.Question
	// Secret is the one that the call asks for, if it does.
	Secret *secrets.Entry
	// IsNew says that Secret is not stored yet. IsForTools says that only the sandbox's tools would get it.
	IsNew, IsForTools bool
	// Scope is for a question about a host.
	Scope Scope
}

// PlanApproval says what approving q would do. A new secret goes to hosts or, if there
// are none, to those that the guest proposes, provided that the user has seen or accepted them.
func (s *Sandbox) PlanApproval(q tools.Question, hosts []string, acceptsProposal bool) (a Approval, err error) {
	if hosts, err = secretHosts(hosts); err != nil || q.Secret == nil {
		return Approval{Call: q}, errcode.Usage.Wrap(err)
	}
	name := q.Secret.Name
	entry, err := s.m.secrets().Get(name)
	r, _ := s.dir.Read()
	a = Approval{Call: q, Secret: &entry, IsNew: errors.Is(err, secrets.ErrNotFound), IsForTools: slices.Contains(r.ToolSecrets(), name)}
	if !a.IsNew {
		if err == nil && len(hosts) > 0 {
			err = hint.With(usagef("%s is stored already, with its hosts", name), "drop --host, or first run `sandbox secret set %s --host HOST`", name)
		}
		return a, err
	}
	if entry = (secrets.Entry{Name: name, Source: secrets.Stored, Hosts: hosts}); len(hosts) > 0 {
		return a, nil
	}
	switch entry.Hosts, err = secretHosts(q.Secret.Hosts); {
	case err != nil:
	case len(entry.Hosts) == 0:
		err = secrets.NeedsHost(name)
	case !acceptsProposal:
		err = usagef("the guest has chosen where %s would be sent: %s", name, strings.Join(entry.Hosts, ", "))
		err = hint.With(err, "name the hosts with --host, or accept those with --yes")
	}
	return a, err
}

// Approve lets a call run, after giving the sandbox any secret that it asks for. A host is
// allowed even if its connection has given up meanwhile, since the guest may try again.
func (s *Sandbox) Approve(ctx context.Context, a Approval, read ValueReader) error {
	if a.Call.Host != "" {
		return s.allowHost(ctx, a.Call.Host, a.Scope)
	}
	if a.Secret != nil {
		if err := s.giveSecret(ctx, a, read); err != nil {
			return err
		}
	}
	err := s.answer(ctx, tools.Answer{ID: a.Call.ID, Approve: true})
	if err != nil && a.Secret != nil {
		err = fmt.Errorf("%s has been given %s, but %w", s.Name(), a.Secret.Name, err)
	}
	return err
}

// Reject refuses a waiting call, and tells its caller the reason.
func (s *Sandbox) Reject(ctx context.Context, id, reason string) error {
	return s.answer(ctx, tools.Answer{ID: id, Reason: reason})
}

func (s *Sandbox) answer(ctx context.Context, answer tools.Answer) error {
	if s.probe(ctx) != control.Running {
		return errcode.NotFound.Wrap(tools.NotWaiting(s.Name(), answer.ID))
	}
	_, err := control.AnswerTool.Call(ctx, s.dial, answer)
	return err
}

// giveSecret gives the secret to the sandbox's tools alone if they name it, and else as `up --secret` does.
func (s *Sandbox) giveSecret(ctx context.Context, a Approval, read ValueReader) (err error) {
	name, value := a.Secret.Name, ""
	if a.IsNew {
		if value, err = read(ctx, name); err != nil {
			return err
		}
	}
	// The call may have expired or been withdrawn while the user was typing.
	if _, err := s.WaitingCalls(ctx, []string{a.Call.ID}); err != nil {
		return err
	}
	if a.IsNew {
		if _, err := s.m.secrets().Set(ctx, *a.Secret, value); err != nil {
			return err
		}
	}
	// A sandbox that lists a secret without a value would not start again.
	if _, err := s.m.fetchSecret(ctx, name); err != nil {
		return err
	}
	if !a.IsForTools {
		if _, err := s.changeNetwork(ctx, spec.Network{Secrets: []spec.Choice[string]{{Value: name}}}); err != nil {
			return err
		}
	}
	_, err = s.m.renewSecret(ctx, name)
	return err
}
