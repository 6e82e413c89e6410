package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

const (
	// maxJobs counts those that have ended too, of which the oldest makes room.
	maxJobs = 16
	// firstLook is long enough to catch most commands that cannot start.
	firstLook = 300 * time.Millisecond
)

// job is a process in the background. It stays attached, which is what keeps its
// output, and so it ends with the server.
type job struct {
	*process
	number int
	hangUp func()
}

func (j *job) label() string { return fmt.Sprintf("job %d: ", j.number) }

type jobs struct {
	mu     sync.Mutex
	all    []*job
	issued int
}

func (js *jobs) add(j *job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	if len(js.all) == maxJobs {
		i := slices.IndexFunc(js.all, (*job).hasEnded)
		if i < 0 {
			return hint.With(fmt.Errorf("%d jobs are running, which is the most", maxJobs), "end one with job_stop")
		}
		js.all = slices.Delete(js.all, i, i+1)
	}
	js.issued++
	j.number, js.all = js.issued, append(js.all, j)
	return nil
}

func (js *jobs) find(number int) (*job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if i := slices.IndexFunc(js.all, func(j *job) bool { return j.number == number }); i >= 0 {
		return js.all[i], nil
	}
	return nil, hint.With(fmt.Errorf("there is no job %d", number), "job_output without a job lists them")
}

func (js *jobs) list() reply {
	js.mu.Lock()
	defer js.mu.Unlock()
	if len(js.all) == 0 {
		return say("There are no jobs.")
	}
	var text strings.Builder
	for _, j := range js.all {
		state := "running"
		if j.hasEnded() {
			state = j.ending()
		}
		fmt.Fprintf(&text, "%s%s: %s\n", j.label(), state, shorten(oneLine(j.Command), 200))
	}
	return reply{text: text.String()}
}

func (s *server) startJob(ctx context.Context, p *process) (reply, error) {
	life, hangUp := context.WithCancel(s.life)
	j := &job{process: p, hangUp: hangUp}
	if err := s.jobs.add(j); err != nil {
		hangUp()
		return reply{}, err
	}
	s.working.Go(func() {
		defer hangUp()
		j.run(life)
	})
	if j.wait(ctx, firstLook, ""); ctx.Err() != nil {
		hangUp() // the client will never learn its number
	}
	if j.hasEnded() {
		return j.tell(ctx, j.label())
	}
	return say("[%sstarted]", j.label()), nil
}

// wait returns once j has ended or has printed text, if that is not "".
func (j *job) wait(ctx context.Context, timeout time.Duration, text string) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for text == "" || !j.output.contains(text) {
		select {
		case <-j.done:
			return
		case <-ctx.Done():
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

type jobOutputInput struct {
	Job   int    `json:"job,omitempty" jsonschema:"The job's number. Omit it to list the jobs."`
	Wait  int    `json:"wait_seconds,omitempty" jsonschema:"First wait up to this long for it to end. At most 600. Default: 0, or 30 with until."`
	Until string `json:"until,omitempty" jsonschema:"Stop waiting once its new output has this exact text, such as 'Listening on'."`
}

func (s *server) jobOutput(ctx context.Context, in jobOutputInput) (reply, error) {
	switch {
	case in.Job == 0:
		return s.jobs.list(), nil
	case in.Wait < 0 || in.Wait > maxWait:
		return reply{}, fmt.Errorf("wait_seconds is from 0 to %d", maxWait)
	case in.Wait == 0 && in.Until != "":
		in.Wait = 30
	}
	j, err := s.jobs.find(in.Job)
	if err != nil {
		return reply{}, err
	}
	j.wait(ctx, time.Duration(in.Wait)*time.Second, in.Until)
	return j.tell(ctx, j.label())
}

type jobStopInput struct {
	Job int `json:"job" jsonschema:"The job's number."`
}

func (s *server) jobStop(ctx context.Context, in jobStopInput) (reply, error) {
	j, err := s.jobs.find(in.Job)
	if err != nil {
		return reply{}, err
	}
	// Not ctx: a job that was told to end does, whatever becomes of this call.
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case j.signals <- sig:
		default:
		}
		j.wait(s.life, grace, "")
	}
	j.hangUp()
	<-j.done
	r, err := j.tell(ctx, j.label())
	if errors.Is(err, context.Canceled) {
		return say("%s[%sgiven up, since the sandbox does not answer]", r.text, j.label()), nil
	}
	r.failed = false // it did as it was told
	return r, err
}
