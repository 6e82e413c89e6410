package machine

import (
	"context"
	"errors"
	"strings"

	"github.com/sandbox/sandbox/internal/vm"
)

var errNoTimer = errors.New("its kernel has no timer")

// timerWatch is a console that gives up a boot which is about to hang.
type timerWatch struct {
	boot   context.Context
	giveUp context.CancelCauseFunc
	*tail
}

func (w timerWatch) Write(p []byte) (int, error) {
	n, err := w.tail.Write(p)
	if w.boot.Err() != nil {
		return n, err
	}
	// The log should get the whole line.
	if _, rest, _ := strings.Cut(w.String(), vm.NoTimer); strings.Contains(rest, "\n") {
		w.giveUp(errNoTimer)
	}
	return n, err
}
