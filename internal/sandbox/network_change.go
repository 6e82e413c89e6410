package sandbox

import (
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/policy"
)

// ChangeNetwork adds change to a sandbox's flags, and puts it in force. It
// starts no sandbox that is stopped.
func (m *Manager) ChangeNetwork(ctx context.Context, name string, change Network) (State, error) {
	return m.editNetwork(ctx, name, len(change.Ports) > 0, func(r record) (record, error) { return r.withNetwork(change), nil })
}

// ForgetRules takes the rules for hosts out of a sandbox's flags. It reads the
// files again, since a flag may have hidden a rule of theirs.
func (m *Manager) ForgetRules(ctx context.Context, name string, hosts []policy.Pattern, load func(project string) (config.File, error)) error {
	_, err := m.editNetwork(ctx, name, false, func(r record) (record, error) {
		r.Flags.Network.Rules = slices.DeleteFunc(slices.Clone(r.Flags.Network.Rules), func(rule policy.Rule) bool {
			return slices.Contains(hosts, rule.Host)
		})
		fresh, _, err := m.quietSettings(ctx, r, UpOptions{Load: load})
		r.Settings.Network.Rules = fresh.Settings.Network.Rules
		return r, err
	})
	return err
}

func (m *Manager) editNetwork(ctx context.Context, name string, changesPorts bool, edit func(record) (record, error)) (State, error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.release()
	d := m.dir(name)
	old, err := d.read()
	if err != nil {
		return "", err
	}
	now, err := edit(old)
	if err != nil {
		return "", err
	}
	state, _ := d.probe(ctx)
	switch {
	case state == Unresponsive:
		err = errUnresponsive(name)
	case state == Running:
		err = d.grant(ctx, grant{Network: now.Settings.Network, Mirrors: m.hostMirrors(ctx)})
	case state == Suspended && changesPorts:
		// Only a supervisor opens ports.
		var resumed bool
		if resumed, err = m.resume(ctx, d, lock, &now); resumed {
			return Running, nil
		}
		state = Stopped
	}
	if err != nil {
		return "", err
	}
	return state, d.update(old, now)
}
