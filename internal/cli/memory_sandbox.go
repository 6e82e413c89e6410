package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func noPushFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "no-push", false, "save the memory here, and leave it for a later push")
}

func noSaveFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "no-save", false, "give up the notes in "+wire.Memory+" that the vault does not have yet")
}

// memoryRows are the part of `status` that is about the memory, which may be nil.
func memoryRows(m *sandbox.MemoryStatus) (rows [][]ui.Cell) {
	if m == nil {
		return nil
	}
	add := func(label string, cell ui.Cell) { rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, cell}) }
	add("memory", ui.Cell{Text: m.Dir})
	switch {
	case m.Unpushed > 0:
		add("push", ui.Cell{Text: "waits, with " + ui.Count(m.Unpushed, "commit") + " for " + m.Remote, Tone: ui.Caution})
	case m.Remote != "":
		add("push", ui.Cell{Text: "up to date with " + m.Remote})
	}
	if m.Unsaved {
		add("unsaved", ui.Cell{Text: "its disk may hold notes, which `sandbox down` saves", Tone: ui.Caution})
	}
	if m.Held {
		add("news", ui.Cell{Text: "waits for an edit in " + wire.Memory + " to be committed", Tone: ui.Caution})
	}
	if len(m.Refused) > 0 {
		add("refused", ui.Cell{Text: strings.Join(m.Refused, ", "), Tone: ui.Caution})
	}
	if len(m.Masked) > 0 {
		add("masked", ui.Cell{Text: strings.Join(m.Masked, ", "), Tone: ui.Caution})
	}
	if m.Unchecked != "" {
		add("unchecked", ui.Cell{Text: m.Unchecked, Tone: ui.Caution})
	}
	if m.Problem != "" {
		add("problem", ui.Cell{Text: m.Problem, Tone: ui.Bad})
	}
	return rows
}
