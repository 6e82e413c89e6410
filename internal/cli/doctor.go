package cli

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/doctor"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newDoctorCmd(a *app) *cobra.Command {
	var full bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check KVM, disk space and images, and say what to do",
		Long: `Check KVM, disk space, Debian's mirrors and images, and say what to do about
each problem. The exit status is 1 if one of them keeps sandboxes from working.

With --full, it also describes the host, and times a sandbox of its own as it
boots, runs a command, is saved and is restored. Paste that into a bug report.`,
		GroupID: groupSetup,
		Example: "  sandbox doctor\n  sandbox doctor --full",
		Args:    between(0, 0),
	}
	cmd.Flags().BoolVar(&full, "full", false, "also boot, save and restore a sandbox, and time each step")
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		findings := doctor.Examine(ctx, m.Env, string(m.Home), m.Cache)
		if full {
			steps := m.Trial(ctx)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			release := doctor.Finding{Check: "sandbox", Verdict: doctor.OK, Detail: version() + ", " + runtime.Version()}
			findings = slices.Concat([]doctor.Finding{release}, doctor.System(), findings, trialFindings(steps))
		}
		if !asJSON(a, findings) {
			a.ui.Table(nil, findingRows(findings))
		}
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Failure }) {
			return exitError(exitFailure)
		}
		return nil
	})
}

func trialFindings(steps []sandbox.TrialStep) (findings []doctor.Finding) {
	for _, step := range steps {
		f := doctor.Finding{Check: step.Name, Verdict: doctor.OK, Detail: fmt.Sprintf("%6d ms  %s", step.Took.Milliseconds(), step.Did)}
		if step.Err != nil {
			f.Verdict, f.Detail, f.Cure = doctor.Failure, f.Detail+": "+step.Err.Error(), hint.Of(step.Err)
		}
		findings = append(findings, f)
		for line := range strings.Lines(hint.Detail(step.Err)) {
			findings = append(findings, doctor.Finding{Check: "console", Verdict: f.Verdict, Detail: strings.TrimSpace(line)})
		}
	}
	return findings
}

func findingRows(findings []doctor.Finding) (rows [][]ui.Cell) {
	tones := map[doctor.Verdict]ui.Tone{doctor.OK: ui.Good, doctor.Warning: ui.Caution, doctor.Failure: ui.Bad}
	for _, f := range findings {
		rows = append(rows, []ui.Cell{{Text: string(f.Verdict), Tone: tones[f.Verdict]}, {Text: f.Check}, {Text: f.Detail}})
		if f.Cure != "" {
			rows = append(rows, ui.Row("", "", "→ "+f.Cure))
		}
	}
	return rows
}
