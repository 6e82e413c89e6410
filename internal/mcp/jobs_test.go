package mcp

import "testing"

func TestOnlyAnEndedJobMakesRoom(t *testing.T) {
	var js jobs
	add := func() error { return js.add(&job{process: newProcess(nil, runInput{})}) }
	for range maxJobs {
		if err := add(); err != nil {
			t.Fatal(err)
		}
	}
	if add() == nil {
		t.Fatal("there is no limit")
	}
	third, _ := js.find(3)
	close(third.done)
	if err := add(); err != nil {
		t.Fatal(err)
	}
	for number, isKept := range map[int]bool{1: true, 3: false, maxJobs + 1: true} {
		if _, err := js.find(number); isKept != (err == nil) {
			t.Errorf("job %d: %v", number, err)
		}
	}
}
