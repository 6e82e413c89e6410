// Package timezone finds the host's time zone, in a form that any guest can use.
package timezone

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/wire"
)

// longestRule is several times the longest rule of any zone.
const longestRule = 256

// Of returns the zone that a C program would have in env.
func Of(env config.Env) wire.LocalTime {
	if slices.Contains(env.Vars, "TZ=") {
		return wire.LocalTime{}
	}
	given := cmp.Or(strings.TrimPrefix(env.Get("TZ"), ":"), "/etc/localtime")
	var local wire.LocalTime
	if filepath.IsAbs(given) {
		target, _ := os.Readlink(given)
		_, local.Zone, _ = strings.Cut(cmp.Or(target, given), "zoneinfo/")
		local.ZoneRule = readRule(given)
	} else {
		// What names no file is itself a rule.
		local.Zone, local.ZoneRule = given, cmp.Or(readRule(filepath.Join(cmp.Or(env.Get("TZDIR"), "/usr/share/zoneinfo"), given)), given)
	}
	if local.ZoneRule == "UTC0" {
		return wire.LocalTime{}
	}
	return local
}

// readRule returns the rule for present and future times that ends a zone's file, or "".
func readRule(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	end := make([]byte, longestRule)
	n, _ := f.ReadAt(end, max(0, info.Size()-longestRule))
	return lastLine(end[:n])
}

// lastLine finds the footer of RFC 8536, which is printable and lies between two newlines.
func lastLine(data []byte) string {
	data, isEnded := bytes.CutSuffix(data, []byte("\n"))
	start := bytes.LastIndexByte(data, '\n') + 1
	if !isEnded || start == 0 || slices.ContainsFunc(data[start:], func(b byte) bool { return b <= ' ' || b > '~' }) {
		return ""
	}
	return string(data[start:])
}
