package workspace

import "testing"

func TestWhatApplyRecordsIsOnTheGuestsDisk(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a; echo 1 >b")
	flushed := func(want int32) {
		t.Helper()
		if got := p.flushes.Swap(0); got != want {
			t.Errorf("%d flushes, want %d", got, want)
		}
	}
	p.guest.sh("echo 2 >a")
	p.applies("modified a")
	flushed(0)

	p.Volatile = false
	p.guest.sh("echo 3 >a; rm b")
	_, err := p.Diff(t.Context(), nil, func(Patch) error { return nil })
	check(t, err)
	flushed(0)
	p.applies("deleted b", "b")
	flushed(1)
	p.applies("modified a")
	flushed(2) // it may have changed again after the survey
}
