package cli

import (
	"fmt"
	"path"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// workspaceRows are the part of `status` that is about the project's copy.
func workspaceRows(s sandbox.Status) (rows [][]ui.Cell) {
	w := s.Workspace
	if w == nil {
		return nil
	}
	add := func(label string, cell ui.Cell) { rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, cell}) }
	add("workspace", ui.Cell{Text: ui.Count(w.Files, "file")})
	const most = 10
	for _, h := range w.Hidden[:min(len(w.Hidden), most)] {
		add("hidden", ui.Cell{Text: fmt.Sprintf("%s (%s)", h.Path, h.Reason)})
	}
	if more := len(w.Hidden) - most; more > 0 {
		add("hidden", ui.Cell{Text: fmt.Sprintf("%d more, which --json lists; see [workspace] in %s", more, config.FileName)})
	}
	if len(w.Held) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.Held) + " (changed on both sides)", Tone: ui.Caution})
	}
	if len(w.Open) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.Open) + " (open for writing in the sandbox)", Tone: ui.Caution})
	}
	if len(w.LostEdits) > 0 {
		add("not sent", ui.Cell{Text: sandbox.Some(w.LostEdits) + " (taken back in the sandbox)", Tone: ui.Caution})
	}
	for _, a := range w.Apart {
		add("not sent", ui.Cell{Text: fmt.Sprintf("all of %s (it %s; see `sandbox sync`)", path.Join(wire.Workspace, a.Repo), a.Why), Tone: ui.Caution})
	}
	return rows
}
