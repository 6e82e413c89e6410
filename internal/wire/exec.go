package wire

import (
	"context"
	"encoding/json"
	"io"
	"sync/atomic"
	"syscall"
	"time"
)

// InputWindow is how much input may be on its way to a command. The guest
// buffers that much, so a signal never waits behind input that nobody reads.
const InputWindow = 1 << 20

// ExitTimeout is the status of a command that has run out of time.
const ExitTimeout = 124

// Command is what to run in the guest.
type Command struct {
	Args     Strings       `json:"args,omitempty"` // none means a login shell
	Env      Strings       `json:"env,omitempty"`  // KEY=VALUE, over the defaults
	Dir      String        `json:"dir,omitempty"`
	User     string        `json:"user,omitempty"` // NAME or UID, with an optional :GROUP
	Terminal *Terminal     `json:"terminal,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	// MakeDir creates Dir if it is missing.
	MakeDir bool `json:"make_dir,omitempty"`
	// Detach replies once the command has started. Its output goes to the process table and, without
	// a Terminal, to the console.
	Detach bool `json:"detach,omitempty"`
	// AgentOf marks a detached command as the coding agent of the machine with this ID. It fails while another runs.
	AgentOf string `json:"agent_of,omitempty"`
	// AsImage takes the defaults of User and Dir from the guest's ImageConfig.
	AsImage bool `json:"as_image,omitempty"`
	LocalTime
}

// LocalTime is the caller's time zone. It is empty for UTC.
type LocalTime struct {
	// Zone is a name such as Asia/Tokyo.
	Zone string `json:"zone,omitempty"`
	// ZoneRule is the same in POSIX's form, such as JST-9, for a guest that does not know the name.
	ZoneRule string `json:"zone_rule,omitempty"`
}

// Exit is how a command ended.
type Exit struct {
	// ID is its entry in the process table, or 0 if it did not start.
	ID ProcessID `json:"id,omitempty"`
	// Status is as a shell gives it: 128+N for a signal, and 126 or 127 for a
	// command that could not start.
	Status   uint8 `json:"status"`
	TimedOut bool  `json:"timed_out,omitempty"`
	// Problem says what the command could not say itself.
	Problem string `json:"problem,omitempty"`

	// OutOfMemory says that the guest's kernel killed a process for lack of RAM while the command ran.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// DiskFull says that the command failed with no room left on the guest's disk.
	DiskFull bool `json:"disk_full,omitempty"`
	// ImageUser and ImageDir are the image's USER and WORKDIR, if it seems to have failed for want of them.
	ImageUser string `json:"image_user,omitempty"`
	ImageDir  string `json:"image_dir,omitempty"`
}

// Streams connects a command to its caller. Stdin, the channels and the functions may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals go to the command's process group; SIGKILL ends its whole tree.
	Signals <-chan syscall.Signal
	Resizes <-chan WindowSize
	// Stopped is called when a command on a terminal has stopped. The command goes on once it returns.
	Stopped func()
	// Cut is called where Follow has missed output, and Redraw before it writes a whole screen.
	Cut    func(missed int64)
	Redraw func()
}

// Run runs cmd to its end. If ctx ends or output cannot be written, it returns
// that error, and the guest kills the command and all that it started.
func Run(ctx context.Context, open Opener, cmd Command, streams Streams) (Exit, error) {
	if cmd.Detach {
		return Exec.Call(ctx, open, cmd)
	}
	return Exec.Converse(ctx, open, cmd, func(s *Stream) (Exit, error) { return exchange(s, streams, true) })
}

// exchange carries a process's streams until its Exit arrives.
func exchange(s *Stream, streams Streams, withInput bool) (Exit, error) {
	done := make(chan struct{})
	defer close(done)
	in := input{stream: s, credited: make(chan struct{}, 1), done: done}
	if withInput {
		go in.send(streams.Stdin)
	}
	go sendControls(s, streams, done)
	for {
		kind, payload, err := s.Receive()
		if err != nil {
			return Exit{}, err
		}
		switch kind {
		case Data:
			_, err = streams.Stdout.Write(payload)
		case Stderr:
			_, err = streams.Stderr.Write(payload)
		case Credit:
			err = in.credit(payload)
		case Cut:
			var missed int64
			if err = json.Unmarshal(payload, &missed); err == nil && streams.Cut != nil {
				streams.Cut(missed)
			}
		case Redraw:
			if streams.Redraw != nil {
				streams.Redraw()
			}
		case Stopped:
			if streams.Stopped != nil {
				streams.Stopped()
			}
			_ = SendJSON(s, Signal, int(syscall.SIGCONT)) // the next Receive notices a loss
		default:
			return Exec.decode(kind, payload)
		}
		if err != nil {
			return Exit{}, err
		}
	}
}

func sendControls(s *Stream, streams Streams, done <-chan struct{}) {
	for {
		// A lost stream is noticed by the receiver.
		select {
		case sig := <-streams.Signals:
			_ = SendJSON(s, Signal, int(sig))
		case size := <-streams.Resizes:
			_ = SendJSON(s, Resize, size)
		case <-done:
			return
		}
	}
}

// input sends standard input within InputWindow.
type input struct {
	stream   *Stream
	inFlight atomic.Int64
	credited chan struct{}
	done     <-chan struct{}
}

// send treats a read error as the end of input: that is how a closed stdin or
// the terminal of a background job shows.
func (in *input) send(r io.Reader) {
	frame := NewFrame(64 << 10)
	for r != nil {
		for in.inFlight.Load()+int64(len(frame)) > InputWindow {
			select {
			case <-in.credited:
			case <-in.done:
				return
			}
		}
		n, err := r.Read(frame.Payload())
		in.inFlight.Add(int64(n))
		if n > 0 && in.stream.SendFrame(Data, frame, n) != nil {
			return
		}
		if err != nil {
			break
		}
	}
	_ = in.stream.Send(End, nil)
}

func (in *input) credit(payload []byte) error {
	var n uint32
	if err := json.Unmarshal(payload, &n); err != nil {
		return err
	}
	in.inFlight.Add(-int64(n))
	select {
	case in.credited <- struct{}{}:
	default:
	}
	return nil
}
