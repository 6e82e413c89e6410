package sandbox

import (
	"context"
	"fmt"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// Aftermath says what may have made a command fail, since few programs show why
// a connection was refused or a write went wrong.
func (m *Manager) Aftermath(ctx context.Context, open wire.Opener, began time.Time, exit wire.Exit) (warnings []string) {
	const most = 5
	denials := Denials(ctx, open, began)
	for _, e := range denials[:min(len(denials), most)] {
		warning := fmt.Sprintf("denied %s: %s", e.Target(), e.Reason)
		if e.Cure != "" {
			warning += "; to allow it: " + e.Cure
		}
		warnings = append(warnings, warning)
	}
	if len(denials) > most {
		warnings = append(warnings, fmt.Sprintf("denied %d more; `sandbox net log` lists them", len(denials)-most))
	}
	if exit.Status != 0 && m.DiskIsFull() {
		warnings = append(warnings, "the host's disk is full, so writes in the sandbox fail; free some space, then run `sandbox down` and `sandbox up`")
	}
	return warnings
}
