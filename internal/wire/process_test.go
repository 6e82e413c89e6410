package wire

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestAGuestsTimeCanBeWrittenAgain(t *testing.T) {
	for _, text := range []string{`"2030-01-01T00:00:00+24:00"`, `"9999-12-31T23:00:00-12:00"`, `"0000-01-01T00:00:00+12:00"`} {
		var at time.Time
		expect.OK(t, json.Unmarshal([]byte(text), &at))
		expect.Must(json.Marshal(GuestTime(at)))
	}
}
