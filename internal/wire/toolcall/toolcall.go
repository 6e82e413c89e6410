// Package toolcall is a guest's `tools` command, and the frames that it speaks.
// It knows no tool: it sends its words to the host, and does as it is told.
//
// It runs from init, since the rest of this binary takes longer to start than a call takes.
// See package cmdline for what it may import.
package toolcall

import (
	"syscall"

	"github.com/sandbox/sandbox/internal/cmdline"
)

const (
	// Role is the argument that makes this binary the command. The command's
	// own path follows it, as after a #! line.
	Role = "--call-tools"
	// MCPFlag is the first word that has the command serve a tool over MCP. That takes the whole binary.
	MCPFlag = "--mcp"
	// Socket is where the guest's init passes callers on to the host.
	Socket = "/run/sandbox/tools.sock"

	// MaxRequest bounds the words of a call, and its standard input.
	MaxRequest = 1 << 20
)

// Kind says what a frame holds. A frame is its kind, a four-byte length and the payload.
type Kind byte

// The kinds of frame. The command sends Words, and Input if it is asked.
const (
	Words     Kind = iota + 1 // each ends in a NUL
	Input                     // all of it, or a byte more than MaxRequest
	ReadInput                 // asks for Input
	Stdout
	Stderr
	Path // of the next File
	File
	Exit // one byte
)

// HeaderSize is how much of a frame precedes its payload.
const HeaderSize = 5

// Append adds a frame to out.
func Append(out []byte, kind Kind, payload []byte) []byte {
	n := len(payload)
	return append(append(out, byte(kind), byte(n>>24), byte(n>>16), byte(n>>8), byte(n)), payload...)
}

// Header returns the kind of a frame and the size of its payload.
func Header(h []byte) (Kind, int) {
	return Kind(h[0]), int(h[1])<<24 | int(h[2])<<16 | int(h[3])<<8 | int(h[4])
}

func init() {
	if args := cmdline.Args; len(args) > 2 && args[1] == Role && (len(args) == 3 || args[3] != MCPFlag) {
		syscall.Exit(Main(Socket, args[3:]))
	}
}
