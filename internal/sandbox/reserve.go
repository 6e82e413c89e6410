package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/machine"
)

// A sparse disk needs new blocks even to shut down or to replay its journal. So
// a home sets some aside, and gives them up when that is all there is.
const (
	reserveSize = 32 << 20
	fullBelow   = 4 << 20
)

// DiskIsFull reports whether the host has run out of room for sandboxes, which
// their guests see only as I/O errors.
func (m *Manager) DiskIsFull() bool {
	return errors.Is(machine.CheckRoom(m.root(), fullBelow), syscall.ENOSPC)
}

func (m *Manager) reserve() string { return filepath.Join(m.Home, "reserve") }

func (m *Manager) spendReserve() {
	if m.DiskIsFull() {
		_ = os.Remove(m.reserve())
	}
}

func (m *Manager) refillReserve() {
	if exists(m.reserve()) || machine.CheckRoom(m.root(), 2*reserveSize) != nil {
		return
	}
	if f, err := os.OpenFile(m.reserve(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		_ = f.Close()
	}
}
