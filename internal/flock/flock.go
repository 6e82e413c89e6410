// Package flock provides file locks that are held by an open file, so that the
// kernel releases them when the last process that has the file dies, and a
// child can inherit one.
package flock

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Mode says who else may hold the lock.
type Mode int

// The modes of a lock.
const (
	Shared    Mode = unix.LOCK_SH
	Exclusive Mode = unix.LOCK_EX
)

// ErrHeld reports that someone else has the lock.
var ErrHeld = errors.New("locked by another process")

// Try locks path, which it creates if need be, or fails with ErrHeld.
// Closing the file releases the lock.
func Try(path string, mode Mode) (*os.File, error) {
	return acquire(path, func(f *os.File) error { return lock(f, int(mode)|unix.LOCK_NB) })
}

// Wait is like Try, but blocks until the lock is free. Before it blocks it calls waiting, which may be nil.
func Wait(ctx context.Context, path string, mode Mode, waiting func()) (*os.File, error) {
	f, err := Try(path, mode)
	if !errors.Is(err, ErrHeld) {
		return f, err
	}
	if waiting != nil {
		waiting()
	}
	return acquire(path, func(f *os.File) error { return WaitFile(ctx, f, mode) })
}

// WaitFile locks a file or directory that is open. If ctx ends the wait, the
// caller must close f, which may yet get the lock.
func WaitFile(ctx context.Context, f *os.File, mode Mode) error {
	if err := lock(f, int(mode)|unix.LOCK_NB); !errors.Is(err, ErrHeld) {
		return err
	}
	// flock(2) cannot be cancelled, so the wait has a descriptor of its own.
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	dup, done := os.NewFile(uintptr(fd), f.Name()), make(chan error, 1)
	go func() { done <- errors.Join(lock(dup, int(mode)), dup.Close()) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func lock(f *os.File, how int) error {
	for {
		switch err := unix.Flock(int(f.Fd()), how); {
		case err == nil:
			return nil
		case errors.Is(err, unix.EWOULDBLOCK):
			return ErrHeld
		case !errors.Is(err, unix.EINTR):
			return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
		}
	}
}

// acquire opens and locks path. It starts over if the previous holder removed the file, so the
// holder of an exclusive lock may safely delete it.
func acquire(path string, take func(*os.File) error) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600) // NFS locks only what is open for writing
		if err != nil {
			return nil, err
		}
		if err = take(f); err == nil && isAt(f, path) {
			return f, nil
		}
		if _ = f.Close(); err != nil {
			return nil, err
		}
	}
}

func isAt(f *os.File, path string) bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}
