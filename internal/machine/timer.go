package machine

import (
	"context"
	"errors"
	"strings"

	"github.com/sandbox/sandbox/internal/vm"
)

var errNoTimer = errors.New("its kernel has no timer")

// timerWatch is a console that aborts a boot when the kernel reports that it has no timer, since
// that boot would hang.
type timerWatch struct {
	boot  context.Context
	abort context.CancelCauseFunc
	*tail
}

func (w timerWatch) Write(p []byte) (int, error) {
	n, err := w.tail.Write(p)
	if w.boot.Err() != nil {
		return n, err
	}
	// Wait for the end of the line, so that the log gets all of it.
	if _, rest, _ := strings.Cut(w.String(), vm.NoTimer); strings.Contains(rest, "\n") {
		w.abort(errNoTimer)
	}
	return n, err
}
