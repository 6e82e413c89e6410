package wire

import (
	"context"
	"net"
)

// StandBy has the guest start the processes for its next calls about the workspace or the memory.
// Under emulation that start is most of the time of a small call.
var StandBy = Service[StandByRequest, None]{Name: "stand-by"}

// StandByRequest says for how many calls of each kind a process is to be ready.
type StandByRequest struct {
	Workspace int `json:"workspace"`
	Memory    int `json:"memory"`
}

// AwaitReady returns once the process at the other end of conn waits for a call. It closes conn if it fails.
func AwaitReady(ctx context.Context, conn net.Conn) error {
	_, err := StandBy.Dial(ctx, func(context.Context) (net.Conn, error) { return conn, nil }, StandByRequest{})
	return err
}

// OfferReady lets AwaitReady precede any call that m answers.
func OfferReady(m Mux) {
	m[StandBy.Name] = func(s *Stream, _ envelope) error {
		if _, err := s.Accept(); err != nil {
			return err
		}
		return m.dispatch(s)
	}
}
