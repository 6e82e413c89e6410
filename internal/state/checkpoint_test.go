package state

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
)

func TestARestoreWaitsForWhoeverHasTheBaseline(t *testing.T) {
	h := Home(t.TempDir())
	d := h.dir("box")
	if err := os.MkdirAll(string(d.Draft()), 0o700); err != nil {
		t.Fatal(err)
	}
	apply, err := flock.Try(d.WorkspaceLock(), flock.Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := d.ReplaceLive(ctx, d.Draft()); err == nil || d.Live().Exists() {
		t.Fatalf("it did not wait: %v", err)
	}
	if err := errors.Join(apply.Close(), d.ReplaceLive(t.Context(), d.Draft())); err != nil || !d.Live().Exists() {
		t.Fatalf("it did not go on: %v", err)
	}
}
