package cli

import (
	"testing"

	"github.com/sandbox/sandbox/internal/wire"
)

func TestOnlyACommandThatWasCutShortCountsAsInterrupted(t *testing.T) {
	for outcome, want := range map[error]bool{
		nil: false, exitError(1): false, exitError(exitSandbox): false, exitError(255): false,
		exitError(exitTimeout): true, exitError(130): true, exitError(137): true, wire.ErrLost: true,
	} {
		if wasInterrupted(t.Context(), outcome) != want {
			t.Errorf("%v: want %t", outcome, want)
		}
	}
}
