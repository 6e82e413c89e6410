package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/doctor"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newDoctorCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check KVM, disk space and images, and say what to do",
		Long:    "Check KVM, disk space and images, and say what to do about each problem.\nThe exit status is 1 if one of them keeps sandboxes from working.",
		GroupID: groupSetup,
		Example: "  sandbox doctor",
		Args:    between(0, 0),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		findings := doctor.Examine(ctx, m.Env, string(m.Home), m.Cache)
		if !asJSON(a, findings) {
			a.ui.Table(nil, findingRows(findings))
		}
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Failure }) {
			return exitError(exitFailure)
		}
		return nil
	})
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
