package guest

import (
	"net"
	"testing"
	"testing/synctest"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestWhichHelperAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(now *helperSetting, process net.Conn, stop func())
		want      int
	}{
		"the one that stands by":   {func(*helperSetting, net.Conn, func()) {}, 1},
		"a new one for a killed":   {func(_ *helperSetting, process net.Conn, _ func()) { _ = process.Close() }, 2},
		"a new one for a stopped":  {func(_ *helperSetting, _ net.Conn, stop func()) { stop() }, 2},
		"a new one for a new user": {func(now *helperSetting, _ net.Conn, _ func()) { now.uid++ }, 2},
		"a new one for a new PATH": {func(now *helperSetting, _ net.Conn, _ func()) { now.env = []string{"PATH=/"} }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var now helperSetting
				var helpers []net.Conn
				number, first := wire.Service[wire.None, int]{Name: "number"}, wire.Mux{}
				s := standby{setting: func() (helperSetting, error) { return now, nil }}
				s.start = func(helperSetting) (helper, error) {
					ours, theirs := net.Pipe()
					t.Cleanup(func() { _ = theirs.Close() })
					helpers = append(helpers, theirs)
					n, services := len(helpers), first
					if n > 1 {
						services = wire.Mux{}
					}
					number.Handle(services, func(*wire.Stream, wire.None) (int, error) { return n, nil })
					wire.OfferReady(services)
					go services.AnswerLast(theirs)
					return helper{conn: ours}, nil
				}
				for range 2 {
					expect.OK(t, s.fill(1))
				}
				synctest.Wait()
				c.meanwhile(&now, helpers[0], func() {
					wire.StandBy.Handle(first, func(*wire.Stream, wire.StandByRequest) (wire.None, error) {
						<-t.Context().Done()
						return wire.None{}, nil
					})
				})
				expect.Equal(t, expect.Must(number.Call(t.Context(), s.open, wire.None{})), c.want)
				expect.Equal(t, len(helpers), c.want)
			})
		})
	}
}
