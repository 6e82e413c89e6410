package wire

import (
	"bytes"
	"slices"
)

// Terminal asks for a pseudo-terminal.
type Terminal struct {
	Type string     `json:"type"`
	Size WindowSize `json:"size"`
}

// WindowSize is the size of a terminal.
type WindowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// suspendKeys are parts of Ctrl-Z as a terminal sends it: plainly, in kitty's keyboard protocol,
// and with xterm's modifyOtherKeys.
var suspendKeys = []string{"\x1a", "\x1b[122;", "\x1b[122:", ";122~"}

// HasSuspendKey reports whether input from a terminal may hold a Ctrl-Z.
func HasSuspendKey(input []byte) bool {
	return slices.ContainsFunc(suspendKeys, func(key string) bool { return bytes.Contains(input, []byte(key)) })
}
