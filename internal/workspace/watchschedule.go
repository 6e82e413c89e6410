package workspace

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/git"
)

const (
	// quietTime covers the steps of an editor's save.
	quietTime = 5 * time.Millisecond
	// rulesQuietTime covers the steps of a git command, which moves HEAD after it has unlocked the index.
	rulesQuietTime = 100 * time.Millisecond
	// writeTime is how long a round waits for a file to be closed. After that the file counts as a log.
	writeTime = 250 * time.Millisecond
	// maxDelay is how long changes that never pause can put a round off.
	maxDelay = time.Second
	// maxGitDelay is the same for git, whose lock may be held by an editor or left by a crash.
	maxGitDelay = 30 * time.Second
	// pollTime is the least time between the rounds of a project that cannot be watched.
	pollTime = time.Second
	// maxRetries is how often a round that has left something unsent is repeated by itself, after 1, 2, 4 and more seconds.
	maxRetries = 6
	// maxWriting bounds the open files that are remembered.
	maxWriting = 1024
)

// never is later than any round.
var never = time.Unix(1<<40, 0)

// schedule decides when the next round of a Watch is due.
type schedule struct {
	// first and last are the times of the changes that no round has seen. last leaves out writes to logs.
	first, last time.Time
	lastRules   time.Time
	// writing has the time of the first write to each file that has not been closed since.
	writing map[string]time.Time
	// rested is when the pause after the last round ends, and again when that round is to be repeated.
	rested, again time.Time
	// isStuck says that the last round left something unsent, and hadCommand that a command has run since it began.
	isStuck, hadCommand bool
	retries             int
}

func (s *schedule) notePending(now time.Time) {
	if s.retries = 0; s.first.IsZero() {
		s.first = now
	}
}

func (s *schedule) noteChange(now time.Time) {
	s.notePending(now)
	s.last = now
}

func (s *schedule) noteWrite(path string, now time.Time) {
	if len(s.writing) >= maxWriting {
		maps.DeleteFunc(s.writing, func(_ string, since time.Time) bool { return now.Sub(since) > writeTime })
	}
	if _, isKnown := s.writing[path]; !isKnown && len(s.writing) < maxWriting {
		s.writing = nonNil(s.writing)
		s.writing[path] = now
	}
	s.notePending(now)
}

func (s *schedule) noteCommand(now time.Time) {
	if s.hadCommand = true; s.isStuck {
		s.again = now
	}
}

// due returns never if there is nothing to do.
func (s *schedule) due() time.Time {
	due := never
	if !s.again.IsZero() {
		due = s.again
	}
	if s.first.IsZero() {
		return due
	}
	settled := never
	if !s.last.IsZero() {
		settled = s.last.Add(quietTime)
	}
	for _, since := range s.writing {
		settled = later(settled, since.Add(writeTime))
	}
	due = earlier(due, earlier(settled, s.first.Add(maxDelay)))
	return later(later(due, s.rested), earlier(s.lastRules.Add(rulesQuietTime), s.first.Add(maxGitDelay)))
}

func (s *schedule) begin() {
	s.first, s.last, s.again, s.isStuck, s.hadCommand = time.Time{}, time.Time{}, time.Time{}, false, false
}

func (s *schedule) noteRound(began, now time.Time, synced Synced, err error) {
	// A build whose output is ignored must not keep the host busy with rounds that find nothing.
	if s.rested = now; synced.Sent == 0 {
		s.rested = now.Add(min(3*now.Sub(began), maxDelay))
	}
	switch s.isStuck = err != nil || len(synced.Open) > 0; {
	case errors.Is(err, ErrUnsettled):
		s.noteChange(now)
	case !s.isStuck:
	case s.hadCommand:
		s.again = now
	case s.retries < maxRetries:
		s.again = now.Add(time.Second << s.retries)
		s.retries++
	}
}

// poll schedules a round without a change, so that listing takes a tenth of the time at most.
func (s *schedule) poll(began, now time.Time) {
	s.begin()
	s.again = now.Add(max(pollTime, min(9*now.Sub(began), maxGitDelay)))
}

// gitBusyUntil returns how long to wait for git at most. The time has passed if git is not at work.
func gitBusyUntil(repos []git.WorkTree) (until time.Time) {
	for _, r := range repos {
		for _, name := range []string{"rebase-merge", "rebase-apply"} {
			if _, err := os.Lstat(filepath.Join(r.GitDir, name)); err == nil {
				return never
			}
		}
		if lock, err := os.Lstat(filepath.Join(r.GitDir, "index.lock")); err == nil {
			until = later(until, lock.ModTime().Add(maxGitDelay))
		}
	}
	return until
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
