package sandbox

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/flock"
)

func TestARestoreWaitsForWhoeverHasTheBaseline(t *testing.T) {
	m := &Manager{Home: t.TempDir()}
	d := m.dir("box")
	if err := os.MkdirAll(string(d.draft()), 0o700); err != nil {
		t.Fatal(err)
	}
	apply, err := flock.Try(m.workspace(record{Name: "box"}, config.File{}).Lock, flock.Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := d.rewind(ctx, d.draft()); err == nil || exists(string(d.live())) {
		t.Fatalf("it did not wait: %v", err)
	}
	if err := errors.Join(apply.Close(), d.rewind(t.Context(), d.draft())); err != nil || !exists(string(d.live())) {
		t.Fatalf("it did not go on: %v", err)
	}
}
