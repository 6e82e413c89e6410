package e2b

import (
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/sandbox"
)

// suspendRunning is for a server that has closed. To the clients the sandboxes
// are still running, so the next server resumes each when it is used.
func (s *server) suspendRunning() error {
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for _, now := range s.records() {
		if now.Phase != running {
			continue
		}
		group.Go(func() error {
			if _, err := s.sandboxOf(&rental{id: now.ID}).Suspend(s.life); !errors.Is(err, sandbox.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
