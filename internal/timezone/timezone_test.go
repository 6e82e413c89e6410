package timezone

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestOf(t *testing.T) {
	dir := expect.Files{
		"zoneinfo/Asia/Tokyo": "TZif2\x00\n\x01\nJST-9\n", "zoneinfo/UTC": "TZif2\x00\nUTC0\n",
		"link": "-> zoneinfo/Asia/Tokyo", "copy": "TZif2\x00\nJST-9\n",
	}.Write(t, t.TempDir())
	tokyo := wire.LocalTime{Zone: "Asia/Tokyo", ZoneRule: "JST-9"}
	for tz, want := range map[string]wire.LocalTime{
		"Asia/Tokyo": tokyo, ":Asia/Tokyo": tokyo, ":" + dir + "/link": tokyo, dir + "/zoneinfo/Asia/Tokyo": tokyo,
		dir + "/copy": {ZoneRule: "JST-9"}, "EST5": {Zone: "EST5", ZoneRule: "EST5"}, "UTC": {}, "": {}, dir + "/gone": {},
	} {
		expect.Equal(t, Of(config.Env{Vars: []string{"TZ=" + tz, "TZDIR=" + dir + "/zoneinfo"}}), want)
	}
}

func FuzzLastLine(f *testing.F) {
	f.Add([]byte("\x00\nCET-1CEST,M3.5.0,M10.5.0/3\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if rule := lastLine(data); rule != "" && (strings.ContainsAny(rule, "\x00\n") || !bytes.HasSuffix(data, []byte("\n"+rule+"\n"))) {
			t.Errorf("got %q", rule)
		}
	})
}
