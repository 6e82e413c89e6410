package wire

import (
	"context"
	"io"
	"net"
)

// Resident joins a call to the standard input and output of the guest's one
// resident command, which the first call starts. The command outlives the call,
// so a template can hold it, and each copy of that take it up.
var Resident = Service[Command, None]{Name: "resident"}

// JoinResident makes that call. It lasts until the connection is closed, or the command ends.
func JoinResident(open Opener, cmd Command) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		ctx, hangUp := context.WithCancel(context.Background())
		defer hangUp()
		_, _ = Resident.Converse(ctx, open, cmd, func(s *Stream) (None, error) {
			go func() {
				defer hangUp()
				_, _ = io.Copy(s.Writer(), theirs)
			}()
			_, err := io.Copy(theirs, s.Reader())
			return None{}, err
		})
	}()
	return ours
}
