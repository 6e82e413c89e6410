package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// toolGrant is a sandbox's tools, with the values of their secrets that its supervisor lacks.
type toolGrant struct {
	Specs   []spec.Tool   `json:"specs"`
	Browser *spec.Browser `json:"browser,omitempty"`
	// Names are of all their secrets.
	Names   []string      `json:"names"`
	Secrets []spec.Secret `json:"secrets"`
}

func (d dir) toolLog() string { return d.file("tools.log") }

// allTools adds to r's tools, which are its project's, those of the user's that have other
// names. It leaves out any whose program a guest could choose, once it has more mounts.
func (m *Manager) allTools(r record, more []spec.Mount) (specs []spec.Tool, warnings []string, _ error) {
	users, err := config.ProcessEnv().LoadUser()
	if err != nil {
		return nil, nil, err
	}
	own, err := users.ToolSpecs()
	if err != nil {
		return nil, nil, err
	}
	if r.Mounts, err = spec.MergeMounts(r.Mounts, more); err != nil {
		return nil, nil, err
	}
	own = slices.DeleteFunc(own, func(declared spec.Tool) bool {
		return slices.ContainsFunc(r.Tools, func(s spec.Tool) bool { return s.Name == declared.Name })
	})
	for _, declared := range slices.Concat(r.Tools, own) {
		if path := r.exposure(declared); path == "" {
			specs = append(specs, declared)
		} else {
			const cure = "declare it in " + config.FileName + " if that is the project, and else mount the folder with :ro"
			warnings = append(warnings, fmt.Sprintf("the tool %s is left out, since it uses %s, which a guest's work could change; %s", declared.Name, path, cure))
		}
	}
	if len(specs) > 0 {
		config.ProcessEnv().DropCopies(m.copiesInUse)
	}
	slices.SortFunc(specs, func(a, b spec.Tool) int { return cmp.Compare(a.Name, b.Name) })
	return specs, warnings, nil
}

// exposure is Spec.Exposure for r's guest.
func (r record) exposure(declared spec.Tool) string {
	var writable []string
	for _, mount := range r.Mounts {
		if mount.Access != spec.ReadOnly {
			writable = append(writable, mount.Host)
		}
	}
	return tools.Exposure(declared, r.Project, declared.Source == config.FileName, writable)
}

// checkExposure refuses mounts that would let the guest choose what one of its tools runs.
func (r record) checkExposure() error {
	for _, declared := range r.Tools {
		if path := r.exposure(declared); path != "" {
			err := fmt.Errorf("%s could then change %s, which its tool %s uses on the host", r.Name, path, declared.Name)
			return hint.With(err, "add :ro, or mount it with `sandbox up --volume`, which leaves the tool out")
		}
	}
	return nil
}

func (m *Manager) copiesInUse() (dirs []string) {
	for _, name := range m.Names() {
		r, _ := m.dir(name).read()
		for _, declared := range r.Tools {
			dirs = append(dirs, declared.Copy)
		}
	}
	return dirs
}

// toolSecrets names the secrets that r's tools have, and its guest need not.
func (r record) toolSecrets() (names []string) {
	for _, declared := range r.Tools {
		names = append(names, declared.Rules.Secrets...)
	}
	if r.Browser != nil {
		names = append(names, r.Browser.Rules.Secrets...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// grantTools only warns of a secret that it cannot get: all else works without
// it, and the guest can ask for it.
func (m *Manager) grantTools(ctx context.Context, r record, held []string) *toolGrant {
	g := &toolGrant{Specs: r.Tools, Browser: r.Browser, Names: r.toolSecrets()}
	for _, name := range g.Names {
		if slices.Contains(held, name) {
			continue
		}
		secret, err := m.fetchSecret(ctx, name)
		if err != nil {
			m.Report.Warnf("a tool cannot work yet, since %v; %s", err, cmp.Or(hint.Of(err), "repeat `sandbox up`"))
			continue
		}
		g.Secrets = append(g.Secrets, secret)
		for _, declared := range r.Tools {
			if declared.URL == "" || !slices.Contains(declared.Rules.Secrets, name) {
				continue
			}
			if err := tools.CheckSecret(declared, secret); err != nil {
				m.Report.Warnf("%v; %s", err, hint.Of(err))
			}
		}
	}
	return g
}

// ToolStatus is what a sandbox was granted, and what waits for the user.
type ToolStatus struct {
	Tools   []spec.Tool
	Waiting []tools.Question
	Browser *spec.Browser
}

// ToolStatus describes a sandbox's tools, and never starts it.
func (m *Manager) ToolStatus(ctx context.Context, name string) (ToolStatus, error) {
	if !m.exists(name) {
		return ToolStatus{}, m.notFound(name)
	}
	d := m.dir(name)
	r, err := d.read()
	status := ToolStatus{Tools: r.Tools, Browser: r.Browser}
	if state, _ := d.probe(ctx); err != nil || state != Running {
		return status, err
	}
	_, err = questionsService.Converse(ctx, d.dial, wire.None{}, func(s *wire.Stream) (wire.None, error) {
		return wire.None{}, json.NewDecoder(s.Reader()).Decode(&status.Waiting)
	})
	if err != nil {
		return ToolStatus{}, err
	}
	return status, nil
}

// AnswerTool approves or rejects a call.
func (m *Manager) AnswerTool(ctx context.Context, name string, answer tools.Answer) error {
	d := m.dir(name)
	if state, _ := d.probe(ctx); state != Running {
		return tools.NotWaiting(name, answer.ID)
	}
	_, err := answerService.Call(ctx, d.dial, answer)
	return err
}

// IsToolSecret reports whether a sandbox's tools name a secret.
func (m *Manager) IsToolSecret(name, secret string) bool {
	r, _ := m.dir(name).read()
	return slices.Contains(r.toolSecrets(), secret)
}

// GiveSecret gives a sandbox a stored secret that its guest has asked for: to
// its tools alone if they name it, and else as `up --secret` does.
func (m *Manager) GiveSecret(ctx context.Context, name, secret string) error {
	// A sandbox that lists a secret without a value would not start again.
	if _, err := m.fetchSecret(ctx, secret); err != nil {
		return err
	}
	if !m.IsToolSecret(name, secret) {
		_, err := m.ChangeNetwork(ctx, name, Network{Secrets: []Choice[string]{{Value: secret}}})
		if err != nil {
			return err
		}
	}
	_, err := m.RenewSecret(ctx, secret)
	return err
}

// ToolLog is Log for a sandbox's calls.
func (m *Manager) ToolLog(ctx context.Context, name string, follow bool, event func(tools.Event)) error {
	var newer error
	err := m.readLog(ctx, name, m.dir(name).toolLog(), follow, func(line string) {
		var e tools.Event
		// A kill or a full disk may have cut one short.
		if err := json.Unmarshal([]byte(line), &e); e.Version > tools.LogVersion {
			newer = hint.With(fmt.Errorf("%s has lines of format %d, and this sandbox reads up to %d", m.dir(name).toolLog(), e.Version, tools.LogVersion), "upgrade sandbox")
		} else if err == nil {
			event(e)
		}
	})
	return errors.Join(err, newer)
}
