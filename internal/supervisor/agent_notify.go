package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	// notifyPause bounds how often a guest can have the user's command run. Changes within it are told as one.
	notifyPause   = 2 * time.Second
	notifyTimeout = 30 * time.Second
)

// noteAgentChange has the agent's state looked at again. It never waits.
func (s *supervisor) noteAgentChange() {
	select {
	case s.agentChanged <- struct{}{}:
	default:
	}
}

// notifyOfChanges runs the user's command for each state that differs from the last one told.
func (w *agentWatch) notifyOfChanges(ctx context.Context, told state.Agent) {
	for {
		select {
		case <-w.s.agentChanged:
		case <-ctx.Done():
			return
		}
		now := w.current()
		isNews := now.State != told.State || now.Job != told.Job ||
			slices.ContainsFunc(now.Questions, func(q string) bool { return !slices.Contains(told.Questions, q) })
		if told = now; !isNews || now.State == "" {
			continue
		}
		if err := w.notify(now); err != nil {
			w.s.log.Print("notify: ", err)
		}
		pause(ctx, notifyPause)
	}
}

// notify reads the user's settings each time, so that a change needs no restart. The guest's text is only ever in variables.
func (w *agentWatch) notify(a state.Agent) error {
	env, name := w.s.host.Env, w.s.launch.Record.Name
	users, err := env.LoadUser()
	if err != nil || users.Notify == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	cmd := env.Command(ctx, "sh", "-c", users.Notify)
	cmd.Env = append(cmd.Env, "SANDBOX_NAME="+name, "SANDBOX_STATE="+string(a.State), "SANDBOX_MESSAGE="+ui.Clean(name+": "+a.String()), "SANDBOX_TEXT="+a.Text)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.500s", err, output)
	}
	return nil
}
