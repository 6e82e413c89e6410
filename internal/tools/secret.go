package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// SecretRequest is a guest's request for a secret. Whoever approves it must first give the sandbox
// that secret.
type SecretRequest struct {
	Name   string   `json:"name" is:"required,positional" help:"the variable that stands for it, such as GITHUB_TOKEN"`
	Hosts  []string `json:"host,omitempty" help:"a HOST[:PORT] that it is to be sent to"`
	Reason string   `json:"reason,omitempty" help:"what you need it for, which the user reads"`
}

const maxRequestedHosts = 8

func (b *Broker) secretGrant() Grant {
	request := Define("request", "Ask the user for a secret that this sandbox lacks", b.requestSecret)
	request.alwaysMayAsk, request.validate = true, validateAs(func(req SecretRequest) error { return req.check() })
	request.Help = "The user types the value on the host, where it stays. Never ask for a secret in any other way."
	ns := &Namespace{Name: "secret", Summary: "Use secrets without seeing them", Actions: []Action{request}}
	return Grant{ns, spec.ToolRules{Timeout: defaultAskTimeout + time.Minute, Calls: 10}}
}

func (b *Broker) requestSecret(ctx context.Context, call *Call, req SecretRequest) (Result, error) {
	if err := req.check(); err != nil { // which also normalises the hosts
		return Result{}, err
	}
	if use := b.secretUsage(req.Name); use != "" {
		return Result{Text: use}, nil
	}
	if err := call.ask(ctx, &req); err != nil {
		return Result{}, err
	}
	if use := b.secretUsage(req.Name); use != "" {
		return Result{Text: use}, nil
	}
	return Result{}, fail(ExitBroken, "ask again", "the user agreed, but %s has no value", req.Name)
}

func (r *SecretRequest) check() error {
	if len(r.Hosts) > maxRequestedHosts || len(r.Reason) > 1024 {
		return fmt.Errorf("a request has at most %d hosts, and a reason of 1024 bytes", maxRequestedHosts)
	}
	for i, text := range r.Hosts {
		host, err := policy.ParsePattern(text)
		if err != nil {
			return err
		}
		if host.Name == "" {
			return hint.With(errors.New("a secret goes to a name, and not to an address"), "give the name on the server's certificate")
		}
		r.Hosts[i] = host.String()
	}
	return spec.CheckSecretName(r.Name)
}

// secretUsage tells an agent how to use a secret, or returns "" if the sandbox lacks it.
func (b *Broker) secretUsage(name string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if secret, err := findSecret(b.shared, name); err == nil {
		var hosts []string
		for _, host := range secret.Hosts {
			hosts = append(hosts, host.String())
		}
		return fmt.Sprintf("%s is set for %s.\nSend %s in a header, and the host puts the value in its place. New commands have that in $%[1]s.\n",
			name, strings.Join(hosts, ", "), gateway.Variable(name))
	}
	if slices.ContainsFunc(b.private, func(s spec.Secret) bool { return s.Name == name }) {
		return name + " is set for the tools that need it.\n"
	}
	return ""
}
