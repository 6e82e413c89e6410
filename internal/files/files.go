// Package files reads and writes single files in a guest, as an editor would. It knows nothing
// of VMs. The guest's side is guest/fileserver.
package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/sandbox/sandbox/internal/wire"
)

// File is what was read of a file, or the names in a folder.
type File struct {
	wire.FileInfo
	Data []byte
}

// Read returns a file whole or, if it is over wire.MaxFile, a part that starts at line.
func Read(ctx context.Context, open wire.Opener, path string, line int) (File, error) {
	// A call outlives its context, so it shares no variable with its caller.
	received := make(chan []byte, 1)
	info, err := wire.ReadFile.Converse(ctx, open, wire.ReadRequest{Path: path, Line: line}, func(s *wire.Stream) (wire.FileInfo, error) {
		data, err := Receive(s)
		if err != nil {
			return wire.FileInfo{}, err
		}
		received <- data
		return wire.ReadFile.Reply(s)
	})
	if err != nil {
		return File{}, err
	}
	return File{info, <-received}, nil
}

// Write makes or replaces a file, and reports whether it is new.
func Write(ctx context.Context, open wire.Opener, path string, data []byte) (bool, error) {
	return write(ctx, open, wire.WriteRequest{Path: path}, data)
}

// Replace is Write for a file that must still hold old.
func Replace(ctx context.Context, open wire.Opener, path string, old, data []byte) error {
	was := sha256.Sum256(old)
	_, err := write(ctx, open, wire.WriteRequest{Path: path, Was: was[:]}, data)
	return err
}

func write(ctx context.Context, open wire.Opener, req wire.WriteRequest, data []byte) (bool, error) {
	if len(data) > wire.MaxFile {
		return false, TooLarge()
	}
	return wire.WriteFile.Converse(ctx, open, req, func(s *wire.Stream) (bool, error) {
		_ = Send(s, data) // the reply reports any failure
		return wire.WriteFile.Reply(s)
	})
}

// TooLarge returns the error for data over wire.MaxFile.
func TooLarge() error { return fmt.Errorf("that is over the limit of %d MiB", wire.MaxFile>>20) }

// Send sends a file's content, and ends the stream.
func Send(s *wire.Stream, data []byte) error {
	if _, err := s.Writer().Write(data); err != nil {
		return err
	}
	return s.Send(wire.End, nil)
}

// Receive reads what Send sent, up to wire.MaxFile bytes.
func Receive(s *wire.Stream) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(s.Reader(), wire.MaxFile+1))
	if len(data) > wire.MaxFile {
		return nil, TooLarge()
	}
	return data, err
}
