package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/machine"
)

// A sparse disk needs new blocks even to shut down or to replay its journal. So
// a home sets some aside, and gives them up when there are no others.
const (
	reserveSize = 32 << 20
	fullBelow   = 4 << 20
)

// IsFull reports whether the host has run out of room for sandboxes, which their guests see only as I/O errors.
func (h Home) IsFull() bool {
	return errors.Is(machine.CheckRoom(h.sandboxes(), fullBelow), syscall.ENOSPC)
}

// SpendReserve frees the reserve if the disk is full.
func (h Home) SpendReserve() {
	if h.IsFull() {
		_ = os.Remove(h.reserve())
	}
}

// RefillReserve sets the reserve aside, if there is room to spare.
func (h Home) RefillReserve() {
	if exists(h.reserve()) || machine.CheckRoom(h.sandboxes(), 2*reserveSize) != nil {
		return
	}
	if f, err := os.OpenFile(h.reserve(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		_ = f.Close()
	}
}

// withRoom calls write only if size bytes are free, since finding out by trying
// would fill the disk under running guests. A home's writers take turns, or each
// would count on the same space. c must lie directly in a sandbox's directory.
func (c Checkpoint) withRoom(size int64, write func() error) error {
	turn, err := flock.Wait(context.Background(), Dir(filepath.Dir(string(c))).Home().spaceLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := machine.CheckRoom(string(c), size); err != nil {
		return err
	}
	return write()
}
