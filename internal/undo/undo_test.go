package undo

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

// add stores an entry of the given age, which holds so many MiB.
func add(t *testing.T, s Store, kind Kind, summary string, age time.Duration, mebibytes int) Entry {
	h := expect.Must(s.Begin(Record{Kind: kind, Summary: summary, MachineID: summary}))
	expect.OK(t, os.WriteFile(filepath.Join(h.Dir, "kept"), bytes.Repeat([]byte{1}, mebibytes<<20), 0o600))
	h.Time = h.Time.Add(-age)
	expect.OK(t, h.Save())
	expect.OK(t, h.lock.Close())
	return h.Entry
}

func summaries(entries []Entry) (list []string) {
	for _, e := range entries {
		list = append(list, e.Summary)
	}
	return list
}

func TestAnEntryIsUndoneOnce(t *testing.T) {
	s := Store{t.TempDir()}
	e := add(t, s, Apply, "one", 0, 0)
	h := expect.Must(e.Hold(t.Context()))
	second := make(chan error)
	go func() { _, err := e.Hold(t.Context()); second <- err }()
	expect.OK(t, h.MarkUndone())
	expect.OK(t, h.Close())
	expect.Is(t, <-second, ErrGone)
	expect.Must(os.Stat(filepath.Join(e.Dir, "kept")))
}

func TestEntriesExpireByAge(t *testing.T) {
	s := Store{t.TempDir()}
	old := add(t, s, Remove, "old", MaxAge+time.Minute, 0)
	add(t, s, Apply, "young", MaxAge-time.Hour, 0)
	expect.Equal(t, summaries(s.List()), []string{"young"})
	s.Tidy()
	expect.Equal(t, len(s.folders()), 1)
	_, err := old.Hold(t.Context())
	expect.Is(t, err, ErrGone)
}

func TestWhatDoesNotFitGoesButNeverTheLatestOfItsKind(t *testing.T) {
	s := Store{t.TempDir()}
	add(t, s, Apply, "small and old", 5*time.Hour, 0)
	add(t, s, Remove, "oldest", 4*time.Hour, 2)
	add(t, s, Remove, "fits", 3*time.Hour, 2)
	add(t, s, Remove, "huge", 2*time.Hour, 5)
	add(t, s, Apply, "latest", time.Hour, 0)
	s.expire(time.Now(), func(int64) int64 { return 3 << 20 })
	expect.Equal(t, summaries(s.List()), []string{"latest", "huge", "fits", "small and old"})
}

func TestClosingAnEntryMakesRoomForIt(t *testing.T) {
	s := Store{t.TempDir()}
	for _, summary := range []string{"first", "second"} {
		h := expect.Must(s.Begin(Record{Kind: Reset, Summary: summary, Elsewhere: MaxBytes + 1}))
		expect.OK(t, h.Close())
		expect.Equal(t, summaries(s.List()), []string{summary})
	}
}

func TestClearLeavesWhatIsInUseOrOfALaterRelease(t *testing.T) {
	s := Store{t.TempDir()}
	add(t, s, Remove, "plain", 0, 1)
	newer := add(t, s, Remove, "newer", 2*MaxAge, 0)
	expect.OK(t, os.WriteFile(filepath.Join(newer.Dir, recordName), []byte(`{"version": 99}`), 0o600))
	held := expect.Must(add(t, s, Remove, "held", 0, 0).Hold(t.Context()))
	defer held.Close()
	if freed := expect.Must(s.Clear()); freed < 1<<20 {
		t.Errorf("it freed %d bytes", freed)
	}
	expect.Equal(t, summaries(s.List()), []string{"held"})
	expect.Must(os.Stat(newer.Dir))
}

func TestForgetTakesOnlyTheKindsAndTheSandboxNamed(t *testing.T) {
	s := Store{t.TempDir()}
	add(t, s, Restore, "other", 3*time.Hour, 0)
	add(t, s, Restore, "gone", 2*time.Hour, 0)
	kept := add(t, s, Apply, "gone", time.Hour, 0)
	s.Forget("gone", Restore, Reset)
	expect.Equal(t, summaries(s.List()), []string{"gone", "other"})
	expect.Equal(t, s.List()[0].ID(), kept.ID())
}
