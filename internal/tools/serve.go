package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/cmdline"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

// maxCallers is how many of a guest's commands are served at once. Further ones wait in the guest.
const maxCallers = 2 * maxCalls

// Serve answers a guest's `tools` command until ctx ends.
func (b *Broker) Serve(ctx context.Context, guest wire.Opener) {
	room := make(chan struct{}, maxCallers)
	for ctx.Err() == nil {
		room <- struct{}{}
		accepted := make(chan error, 2)
		go func() {
			defer func() { <-room }()
			_, err := wire.AcceptTool.Converse(ctx, guest, wire.None{}, func(s *wire.Stream) (wire.None, error) {
				if _, _, err := s.Receive(); err != nil {
					return wire.None{}, err
				}
				accepted <- nil
				var sending sync.Mutex
				b.answer(ctx, s.Reader(), func(frames []byte) {
					sending.Lock()
					defer sending.Unlock()
					for part := range slices.Chunk(frames, wire.MaxPayload) {
						_ = s.Send(wire.Data, part) // a caller that has gone is noticed by reading
					}
				})
				return wire.None{}, nil
			})
			accepted <- err
		}()
		if err := <-accepted; err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

var errCallerGone = errors.New("its caller went away")

// answer serves one command, in toolcall's frames.
func (b *Broker) answer(ctx context.Context, from io.Reader, send func([]byte)) {
	words, err := readFrame(from, toolcall.Words)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	input, gone := make(chan []byte, 1), make(chan struct{})
	defer func() { <-gone }() // a stream has one reader at a time
	go func() {
		defer close(gone)
		defer cancel(errCallerGone)
		if data, err := readFrame(from, toolcall.Input); err == nil {
			input <- data
			_, _ = from.Read(make([]byte, 1))
		}
	}()
	reply := b.Run(ctx, Request{
		Words: cmdline.Split(words),
		Note:  func(text string) { send(toolcall.Append(nil, toolcall.Stderr, []byte(text))) },
		Input: func() ([]byte, error) {
			send(toolcall.Append(nil, toolcall.ReadInput, nil))
			select {
			case data := <-input:
				if len(data) > toolcall.MaxRequest {
					return nil, errors.New("standard input is over the limit of 1 MiB")
				}
				return data, nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		},
	})
	var frames []byte
	for _, f := range reply.Files {
		frames = toolcall.Append(toolcall.Append(frames, toolcall.Path, []byte(f.Path)), toolcall.File, f.Data)
	}
	frames = toolcall.Append(toolcall.Append(frames, toolcall.Stdout, reply.Stdout), toolcall.Stderr, reply.Stderr)
	send(toolcall.Append(frames, toolcall.Exit, []byte{byte(reply.Exit)}))
}

func readFrame(from io.Reader, want toolcall.Kind) ([]byte, error) {
	header := make([]byte, toolcall.HeaderSize)
	if _, err := io.ReadFull(from, header); err != nil {
		return nil, err
	}
	kind, size := toolcall.Header(header)
	if kind != want || size > toolcall.MaxRequest+1 {
		return nil, fmt.Errorf("unexpected frame of kind %d and %d bytes", kind, size)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(from, payload)
	return payload, err
}
