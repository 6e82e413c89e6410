package wire

import (
	"context"
	"net"
)

// StandBy has the guest start the process for a workspace call. After its reply, the connection carries that call.
var StandBy = Service[None, None]{Name: "workspace-stand-by"}

// OpenStandBy returns a connection for one workspace call, to a process that has already started.
// Under emulation that start is most of the time of a small Push.
func OpenStandBy(ctx context.Context, open Opener) (net.Conn, error) {
	return StandBy.Dial(ctx, open, None{})
}

// OfferStandBy lets OpenStandBy precede any call that m answers.
func OfferStandBy(m Mux) {
	m[StandBy.Name] = func(s *Stream, _ envelope) error {
		if _, err := s.Accept(); err != nil {
			return err
		}
		return m.dispatch(s)
	}
}
