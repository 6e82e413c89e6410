package sandbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/tools"
)

// Scope says which sandboxes a host is allowed for. Scripts depend on the values.
type Scope string

// The scopes.
const (
	ForSandbox Scope = "sandbox"
	ForProject Scope = "project"
	ForAll     Scope = "all"
)

// Scopes lists them, the default first.
var Scopes = []string{string(ForSandbox), string(ForProject), string(ForAll)}

// allowHost adds a rule, which lets through the connections that wait for it, in every sandbox of the scope.
func (s *Sandbox) allowHost(ctx context.Context, host string, scope Scope) error {
	r, err := s.read()
	var file string
	switch {
	case err != nil:
	case scope == ForAll:
		file, err = s.m.Env.AllowForUser(host)
	case scope != ForProject:
		_, err = s.AddRules(ctx, []string{host}, false)
	case r.Project == "" || !s.m.Home.ProjectIsThere(r):
		err = hint.With(fmt.Errorf("%s has no project", s.Name()), "allow the host for this sandbox, or for all")
	default:
		file, err = s.m.Env.AllowForProject(r.Project, host)
	}
	if err != nil || file == "" {
		return err
	}
	s.m.Report.Notef("Added %s to %s.", host, file)
	for _, other := range s.m.All() {
		// The rest get it at their next `up`, as after any edit of the file.
		theirs, err := other.dir.Read()
		if err != nil || other.dir == s.dir || theirs.Settings.Network.Mode != policy.Ask || scope == ForProject && theirs.Project != r.Project {
			continue
		}
		if err := other.rereadRules(ctx); err != nil {
			s.warnf("%s does not have the rule yet: %v", other.Name(), err)
		}
	}
	return s.rereadRules(ctx)
}

// rereadRules puts the rules of the settings files in force, and nothing else of them.
func (s *Sandbox) rereadRules(ctx context.Context) error {
	_, err := s.editNetwork(ctx, false, func(r state.Record) (state.Record, error) {
		fresh, _, err := s.m.resolve(ctx, r, UpOptions{})
		r.Settings.Network.Rules = fresh.Settings.Network.Rules
		return r, err
	})
	return err
}

// WatchHostQuestions calls tell with advice for each new host that the sandbox asks about, until
// ctx ends. A program whose connection is held says nothing itself.
func (p *Process) WatchHostQuestions(ctx context.Context, tell func(advice string)) {
	s := p.sandbox
	for told := []tools.Question(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second): // so that a quick command pays nothing
		}
		if r, err := s.dir.ReadAsStored(); err != nil || r.Settings.Network.Mode != policy.Ask {
			return
		}
		waiting, _ := s.WaitingCalls(ctx, nil)
		for _, q := range waiting {
			if q.Host != "" && !slices.ContainsFunc(told, func(old tools.Question) bool { return old.ID == q.ID }) {
				tell(fmt.Sprintf("%v waits for you: sandbox tools approve -n %s %s", q, s.Name(), q.ID))
			}
		}
		told = waiting
	}
}
