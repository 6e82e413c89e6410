// Package toolcall is a guest's `tools` command, and the frames that it speaks.
// It knows no tool: it sends its words to the host, and does as it is told.
//
// It runs from init and imports only syscall, which makes Go start it before
// the rest of this binary, whose packages take longer to set up than a call takes.
package toolcall

import "syscall"

const (
	// Role is the argument that makes this binary the command. The command's
	// own path follows it, as after a #! line.
	Role = "--call-tools"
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
	fd, err := syscall.Open("/proc/self/cmdline", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return // main will see the role
	}
	line, _ := read(fd, 2*MaxRequest)
	_ = syscall.Close(fd)
	args := Split(line)
	if len(args) > 3 && args[1] == "--library-path" {
		args = args[3:] // a loader runs this binary
	}
	if len(args) > 2 && args[1] == Role {
		syscall.Exit(Main(Socket, args[3:]))
	}
}

// Split returns the words in a payload.
func Split(payload []byte) []string {
	// A guest can send a million, and a list that grew would take five times its size.
	count := 0
	for _, b := range payload {
		if b == 0 {
			count++
		}
	}
	words, start := make([]string, 0, count), 0
	for i, b := range payload {
		if b == 0 {
			words, start = append(words, string(payload[start:i])), i+1
		}
	}
	return words
}
