package e2b

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

type sample struct {
	wire.Metrics
	Time time.Time `json:"timestamp"`
}

// metrics returns the samples between the request's start and end. The guest keeps them, so a paused sandbox has none.
func (s *server) metrics(request *http.Request, _ *none) ([]sample, error) {
	r, asked := s.find(request.PathValue("id")), time.Now().Unix()
	if r == nil {
		return nil, errGone(http.StatusNotFound, request.PathValue("id"))
	}
	wanted, now := []sample{}, s.read(r)
	if now.Phase != running {
		return wanted, nil
	}
	all, err := r.samples()
	if err != nil || len(all) == 0 {
		return wanted, err
	}
	present := all[len(all)-1]
	present.UnixTime = asked // the guest's clock may be a little off
	// Those from before its start are a template's, or those of the sandbox that it is a copy of.
	past := slices.DeleteFunc(all[:len(all)-1], func(m wire.Metrics) bool { return m.UnixTime <= now.Started.Unix() || m.UnixTime >= asked })
	start, _ := strconv.ParseInt(request.FormValue("start"), 10, 64)
	end, _ := strconv.ParseInt(request.FormValue("end"), 10, 64)
	for _, m := range append(past, present) {
		if m.UnixTime >= start && (end == 0 || m.UnixTime <= end) {
			wanted = append(wanted, sample{m, time.Unix(m.UnixTime, 0).UTC()})
		}
	}
	return wanted, nil
}

func (r *rental) samples() (all []wire.Metrics, _ error) {
	client := http.Client{Transport: r.transport, Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Get("http://" + guestAddress(wire.EnvdPort) + "/metrics")
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	err = json.NewDecoder(io.LimitReader(reply.Body, maxBody)).Decode(&all)
	return all, err
}
