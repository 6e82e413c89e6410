package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// allTools adds to r's tools, which are its project's, those of the user's that have other
// names. It leaves out any whose program a guest could choose, once it has more mounts.
func (m *Manager) allTools(r state.Record, more []spec.Mount) (all []spec.Tool, warnings []string, _ error) {
	users, err := m.Env.LoadUser()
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
	own = slices.DeleteFunc(own, func(tool spec.Tool) bool {
		return slices.ContainsFunc(r.Tools, func(other spec.Tool) bool { return other.Name == tool.Name })
	})
	for _, tool := range slices.Concat(r.Tools, own) {
		if path := m.exposure(r, tool); path == "" {
			all = append(all, tool)
		} else {
			const cure = "declare it in " + config.FileName + " if that is the project, and else mount the folder with :ro"
			warnings = append(warnings, fmt.Sprintf("the tool %s is left out, since it uses %s, which a guest's work could change; %s", tool.Name, path, cure))
		}
	}
	if len(all) > 0 {
		m.Env.DropCopies(m.toolCopiesInUse)
	}
	slices.SortFunc(all, func(a, b spec.Tool) int { return cmp.Compare(a.Name, b.Name) })
	return all, warnings, nil
}

// exposure is tools.Exposure for r's guest.
func (m *Manager) exposure(r state.Record, tool spec.Tool) string {
	var writable []string
	for _, mount := range r.Mounts {
		if mount.Access != spec.ReadOnly {
			writable = append(writable, mount.Host)
		}
	}
	return tools.Exposure(m.Env, tool, r.Project, tool.Source == config.FileName, writable)
}

// checkExposure refuses mounts that would let the guest choose what one of its tools runs.
func (m *Manager) checkExposure(r state.Record) error {
	for _, tool := range r.Tools {
		if path := m.exposure(r, tool); path != "" {
			err := fmt.Errorf("%s could then change %s, which its tool %s uses on the host", r.Name, path, tool.Name)
			return hint.With(err, "add :ro, or mount it with `sandbox up --volume`, which leaves the tool out")
		}
	}
	return nil
}

func (m *Manager) toolCopiesInUse() (dirs []string) {
	for _, d := range m.Home.All() {
		r, _ := d.Read()
		for _, tool := range r.Tools {
			dirs = append(dirs, tool.Copy)
		}
	}
	return dirs
}

// fetchToolSecrets returns the secrets of live's tools that neither it nor the supervisor has. It
// only warns of one that it cannot get: all else works without it, and the guest can ask for it.
func (m *Manager) fetchToolSecrets(ctx context.Context, live control.Live, held []string) (fetched []spec.Secret) {
	for _, name := range live.Record.ToolSecrets() {
		if slices.Contains(held, name) {
			continue
		}
		secret := live.SecretsNamed([]string{name})
		if secret == nil {
			value, err := m.fetchSecret(ctx, name)
			if err != nil {
				m.Report.Warnf("a tool cannot work yet, since %v; %s", err, cmp.Or(hint.Of(err), "repeat `sandbox up`"))
				continue
			}
			secret, fetched = append(secret, value), append(fetched, value)
		}
		for _, tool := range live.Record.Tools {
			if tool.URL == "" || !slices.Contains(tool.Rules.Secrets, name) {
				continue
			}
			if err := tools.CheckSecret(tool, secret[0]); err != nil {
				m.Report.Warnf("%v; %s", err, hint.Of(err))
			}
		}
	}
	return fetched
}

// ToolStatus is what a sandbox was granted, and what waits for the user.
type ToolStatus struct {
	Tools   []spec.Tool
	Waiting []tools.Question
	Browser *spec.Browser
}

// Tools describes the sandbox's tools, and never starts it.
func (s *Sandbox) Tools(ctx context.Context) (ToolStatus, error) {
	r, err := s.read()
	status := ToolStatus{Tools: r.Tools, Browser: r.Browser}
	if err != nil || s.probe(ctx) != control.Running {
		return status, err
	}
	_, err = control.ToolQuestions.Converse(ctx, s.dial, wire.None{}, func(stream *wire.Stream) (wire.None, error) {
		return wire.None{}, json.NewDecoder(stream.Reader()).Decode(&status.Waiting)
	})
	if err != nil {
		return ToolStatus{}, err
	}
	return status, nil
}

// ToolLog is Log for the calls of the sandbox's tools.
func (s *Sandbox) ToolLog(ctx context.Context, follow bool, event func(tools.Event)) error {
	var newer error
	err := s.dir.ReadLog(ctx, s.dir.ToolLog(), follow, func(line string) {
		var e tools.Event
		// A kill or a full disk may have cut a line short.
		if err := json.Unmarshal([]byte(line), &e); e.Version > tools.LogVersion {
			newer = fmt.Errorf("%s has lines of format %d, and this sandbox reads up to %d", s.dir.ToolLog().Path, e.Version, tools.LogVersion)
		} else if err == nil {
			event(e)
		}
	})
	return errors.Join(err, hint.With(errcode.NewerFormat.Wrap(newer), "upgrade sandbox"))
}
