package wire

import (
	"context"
	"net"
	"time"
)

// StandBy has the guest start the process for a workspace call. After its reply, the connection carries that call.
var StandBy = Service[None, None]{Name: "workspace-stand-by"}

// OpenStandBy returns a connection for one workspace call, to a process that has already started.
// Under emulation that start is most of the time of a small Push.
func OpenStandBy(ctx context.Context, open Opener) (net.Conn, error) {
	conn, err := open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	s := &Stream{conn: conn}
	if err = StandBy.send(s, None{}); err == nil {
		_, err = StandBy.Reply(s)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// OfferStandBy lets OpenStandBy precede any call that m answers.
func OfferStandBy(m Mux) {
	m[StandBy.Name] = func(s *Stream, _ envelope) error {
		if err := SendJSON(s, kindReply, None{}); err != nil {
			return err
		}
		return m.dispatch(s)
	}
}
