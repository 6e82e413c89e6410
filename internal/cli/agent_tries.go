package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/ui"
)

// tryPoll is how often the supervisors of tries are asked.
const tryPoll = 500 * time.Millisecond

// tryInfo is the JSON of one try.
type tryInfo struct {
	Sandbox string `json:"sandbox"`
	state.Agent
}

func (a *app) runTries(ctx context.Context, s *sandbox.Sandbox, start sandbox.AgentOptions, opts agentOptions) error {
	tries, err := s.ExistingTries(opts.tries)
	if err == nil && start.Prompt != "" {
		tries, err = s.StartTries(ctx, start, opts.tries, opts.check)
	}
	if err != nil {
		return err
	}
	infos, err := a.awaitTries(ctx, tries, opts.isDetached)
	if ctx.Err() != nil || err == nil && opts.isDetached && start.Prompt != "" {
		a.ui.Notef("The tries run on. `sandbox ls` shows them, and `sandbox agent -n %s --tries %d` waits for them.", s.Name(), opts.tries)
	}
	if err != nil {
		return err
	}
	if !asJSON(a, infos) {
		a.ui.Table([]string{"TRY", "OUTCOME", "CHECK", "LINES", "TIME", "BRANCH"}, tryRows(infos))
	}
	for _, try := range infos {
		a.explainTry(try)
	}
	if !opts.isDetached && !slices.ContainsFunc(infos, func(try tryInfo) bool { return try.HasSucceeded() }) {
		return exitError(exitFailure)
	}
	return nil
}

// awaitTries returns once every try is over, or with justLook at once. It says what changes meanwhile.
func (a *app) awaitTries(ctx context.Context, tries []*sandbox.Sandbox, justLook bool) ([]tryInfo, error) {
	infos, told := make([]tryInfo, len(tries)), make([]string, len(tries))
	for {
		areOver := true
		for i, try := range tries {
			agent, now, err := try.Agent(ctx)
			if err != nil {
				return nil, err
			}
			infos[i], areOver = tryInfo{try.Name(), agent}, areOver && agent.IsOver()
			news := agent.String()
			if now == control.Suspended && !agent.IsOver() {
				news = fmt.Sprintf("suspended; `sandbox up %s` resumes it", try.Name())
			} else if agent.State == state.Blocked {
				news += fmt.Sprintf("; answer with `sandbox tools approve -n %s`", try.Name())
			}
			if news != told[i] && !justLook && (told[i] != "" || !agent.IsOver()) {
				a.ui.Notef("%s: %s", try.Name(), news)
			}
			told[i] = news
		}
		if areOver || justLook {
			return infos, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(tryPoll):
		}
	}
}

func tryRows(infos []tryInfo) (rows [][]ui.Cell) {
	for _, try := range infos {
		row := ui.Row(try.Sandbox, string(try.State), "-", "-", "-", "-")
		if row[1].Tone = agentTone(try.Agent); try.State == state.Done && try.ExitStatus != nil && *try.ExitStatus != 0 {
			row[1].Text = "failed"
		}
		if try.State != state.Interrupted {
			row[4].Text = timeTaken(try.Started, try.Ended)
		}
		if result := try.Try; result != nil && try.ExitStatus != nil {
			row[3].Text, row[5].Text = fmt.Sprintf("+%d/-%d", result.Insertions, result.Deletions), cmp.Or(result.Branch, "-")
			switch {
			case result.CheckStatus == nil:
			case *result.CheckStatus == 0:
				row[2] = ui.Cell{Text: "passed", Tone: ui.Good}
			default:
				row[2] = ui.Cell{Text: "failed", Tone: ui.Bad}
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// explainTry says where to look for whatever went wrong.
func (a *app) explainTry(try tryInfo) {
	result := cmp.Or(try.Try, &state.TryResult{})
	if try.State == state.Interrupted {
		a.ui.Warnf("%s was stopped before its end; `sandbox fetch %[1]s` takes what it has", try.Sandbox)
	}
	if try.ExitStatus != nil && *try.ExitStatus != 0 {
		a.ui.Warnf("the agent of %s exited with %d; see `sandbox logs %[1]s --job %[3]d`", try.Sandbox, *try.ExitStatus, try.Job)
	}
	if result.CheckStatus != nil && *result.CheckStatus != 0 {
		a.ui.Warnf("the check of %s exited with %d; see `sandbox logs %[1]s --job %[3]d`", try.Sandbox, *result.CheckStatus, result.CheckJob)
	}
	if result.Problem != "" {
		a.ui.Warnf("%s: %s; see `sandbox shell %[1]s`, and then `sandbox fetch %[1]s`", try.Sandbox, result.Problem)
	}
	if result.Instead != "" {
		a.ui.Warnf("%s has other work or is checked out, so that of %s is on %s", result.Instead, try.Sandbox, result.Branch)
	}
}
