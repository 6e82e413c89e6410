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
	return acquire(path, int(mode)|unix.LOCK_NB)
}

// Wait is Try that waits its turn. If it has to, it first calls waiting,
// which may be nil.
func Wait(ctx context.Context, path string, mode Mode, waiting func()) (*os.File, error) {
	f, err := Try(path, mode)
	if !errors.Is(err, ErrHeld) {
		return f, err
	}
	if waiting != nil {
		waiting()
	}
	type result struct {
		f   *os.File
		err error
	}
	// flock(2) cannot be cancelled, so an abandoned wait releases the lock
	// as soon as it gets it.
	done := make(chan result)
	go func() {
		f, err := acquire(path, int(mode))
		select {
		case done <- result{f, err}:
		case <-ctx.Done():
			_ = f.Close()
		}
	}()
	select {
	case r := <-done:
		return r.f, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// acquire starts over when the holder it waited for removed the file, which
// lets the holder of an exclusive lock delete it.
func acquire(path string, how int) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600) // NFS locks only what is open for writing
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(f.Fd()), how)
		if err == nil && isAt(f, path) {
			return f, nil
		}
		_ = f.Close()
		switch {
		case errors.Is(err, unix.EWOULDBLOCK):
			return nil, ErrHeld
		case err != nil && !errors.Is(err, unix.EINTR):
			return nil, &os.PathError{Op: "lock", Path: path, Err: err}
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
