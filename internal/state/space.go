package state

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
)

// A sparse disk needs new blocks even to shut down or to replay its journal. So
// a home sets some aside, and gives them up when there are no others.
const (
	reserveSize = 32 << 20
	fullBelow   = 4 << 20
)

// IsFull reports whether the host has run out of room for sandboxes, which their guests see only as I/O errors.
func (h Home) IsFull() bool {
	return errors.Is(h.CheckNotFull(), syscall.ENOSPC)
}

// CheckNotFull is IsFull as an error.
func (h Home) CheckNotFull() error { return durable.CheckRoom(h.sandboxes(), fullBelow) }

// SpendReserve frees the reserve if the disk is full.
func (h Home) SpendReserve() {
	if h.IsFull() {
		_ = os.Remove(h.reserve())
	}
}

// RefillReserve sets the reserve aside, if there is room to spare.
func (h Home) RefillReserve() {
	if exists(h.reserve()) || durable.CheckRoom(h.sandboxes(), 2*reserveSize) != nil {
		return
	}
	if f, err := os.OpenFile(h.reserve(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		_ = f.Close()
	}
}

// TakeTurn waits for the home's other writers of checkpoints. Each checks for room first, since
// finding out by trying would fill the disk under running guests, and two would count on the same space.
func (h Home) TakeTurn(ctx context.Context) (io.Closer, error) {
	return flock.Wait(ctx, h.spaceLock(), flock.Exclusive, nil)
}
