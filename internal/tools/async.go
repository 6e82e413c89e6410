package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
)

const (
	asyncName  = "async"
	jobVersion = 1
	// The oldest results are deleted when there are more than maxJobs, or they exceed maxJobBytes.
	maxJobs     = 100
	maxJobBytes = 128 << 20
)

// job is a call made with --async.
type job struct {
	ID      string    `json:"id"`
	Call    string    `json:"call"`
	Started time.Time `json:"started"`
	// State is "waiting" for the user, "running" or "ended".
	State string `json:"state"`
	Exit  *int   `json:"exit,omitempty"`

	size         int
	cancel       context.CancelCauseFunc
	done         chan struct{}
	unsavedReply *Reply // a reply that could not be written to disk
}

// jobFile is a job on disk. It outlives the supervisor, so that a suspend loses no result.
type jobFile struct {
	Version int `json:"version"`
	job
	Reply Reply `json:"reply"`
}

// jobs holds the jobs of one sandbox, oldest first.
type jobs struct {
	dir string

	mu     sync.Mutex
	loaded bool
	all    []*job
}

func (js *jobs) path(id string) string { return filepath.Join(js.dir, id+".json") }

// lock locks js. The first time, it also loads the jobs that earlier supervisors have left.
func (js *jobs) lock() (unlock func()) {
	js.mu.Lock()
	if !js.loaded {
		js.loaded = true
		names, _ := fs.Glob(os.DirFS(js.dir), "*.json")
		for _, name := range names {
			if f, err := durable.ReadJSON[jobFile](filepath.Join(js.dir, name), jobVersion); err == nil {
				f.size = f.Reply.size()
				js.all = append(js.all, new(f.job))
			}
		}
		slices.SortFunc(js.all, func(a, b *job) int { return a.Started.Compare(b.Started) })
	}
	return js.mu.Unlock
}

func (r Reply) size() int {
	size := len(r.Stdout) + len(r.Stderr)
	for _, f := range r.Files {
		size += len(f.Data)
	}
	return size
}

func (js *jobs) write(j job, reply Reply) error {
	j.State, j.Exit = "ended", &reply.Exit
	return durable.WriteJSON(js.path(j.ID), jobFile{jobVersion, j, reply})
}

// add registers a job. It first stores a failure as the result, which stands if this process is killed.
func (js *jobs) add(id, call string, cancel context.CancelCauseFunc) (finish func(Reply), err error) {
	defer js.lock()()
	j := &job{ID: id, Call: call, Started: time.Now().UTC().Truncate(time.Millisecond), State: "running", cancel: cancel, done: make(chan struct{})}
	lost := Reply{Stderr: []byte("error: the sandbox ended during the call\nhint: " + checkFirst + "\n"), Exit: ExitBroken}
	// Not MkdirAll, which would bring back the directory of a sandbox that has been removed.
	if err := os.Mkdir(js.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := js.write(*j, lost); err != nil {
		return nil, err
	}
	js.all = append(js.all, j)
	return func(reply Reply) {
		defer js.lock()()
		if j.State, j.Exit, j.size = "ended", new(reply.Exit), reply.size(); js.write(*j, reply) != nil {
			j.unsavedReply = &reply
		}
		close(j.done)
		js.trim(j)
	}, nil
}

func (js *jobs) trim(latest *job) {
	count, size := 0, 0
	for at, j := range slices.Backward(js.all) {
		if count, size = count+1, size+j.size; (count > maxJobs || size > maxJobBytes) && j.Exit != nil && j != latest {
			_ = os.Remove(js.path(j.ID))
			js.all = slices.Delete(js.all, at, at+1)
		}
	}
}

func (js *jobs) list() []job {
	defer js.lock()()
	all := []job{}
	for _, j := range js.all {
		all = append(all, *j)
	}
	return all
}

func (js *jobs) find(id string) (job, error) {
	for _, j := range js.list() {
		if j.ID == id {
			return j, nil
		}
	}
	return job{}, fail(ExitUnknown, "`tools async list` shows them; a fork has none of its source's", "this sandbox has no call %.60q in the background", id)
}

// wait waits for a job and returns its reply. It may be called more than once.
func (js *jobs) wait(ctx context.Context, id string) (Reply, error) {
	j, err := js.find(id)
	if err == nil && j.Exit == nil {
		select {
		case <-j.done:
			j, err = js.find(id)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		return Reply{}, err
	}
	if j.unsavedReply != nil {
		return *j.unsavedReply, nil
	}
	f, err := durable.ReadJSON[jobFile](js.path(id), jobVersion)
	if err != nil {
		return Reply{}, WithExit(err, ExitBroken)
	}
	return f.Reply, nil
}

type jobArgs struct {
	ID      string   `json:"id"`
	Timeout Duration `json:"timeout"`
	JSON    bool     `json:"json"`
}

// asyncGrant only describes the `async` actions. answerJobs answers them, outside the limits and the log.
func (b *Broker) asyncGrant() Grant {
	id := Param{Name: "id", Kind: Text, Required: true, Positional: true, Help: "what the call printed"}
	return Grant{Namespace: &Namespace{
		Name: asyncName, Summary: "Follow the calls that were made with --async",
		Actions: []Action{
			{Name: "list", Summary: "List them, with their states", Params: []Param{{Name: "json", Kind: Boolean, Help: "print JSON"}}},
			{Name: "wait", Summary: "Print the result of one, and exit as it did", Params: []Param{
				id, {Name: "timeout", Kind: Span, Help: fmt.Sprintf("give up after this long, with status %d; the call goes on", ExitBusy)},
			}},
			{Name: "cancel", Summary: "Stop one", Params: []Param{id}},
		},
	}}
}

func (c *call) answerJobs(ctx context.Context) Reply {
	var args jobArgs
	_ = json.Unmarshal(c.args, &args) // parse has checked them
	if c.action.Name == "list" {
		return Reply{Stdout: c.listJobs(args.JSON)}
	}
	if args.Timeout.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, args.Timeout.Duration, fail(ExitBusy, "wait again", "%s has not ended yet", args.ID))
		defer cancel()
	}
	if j, _ := c.jobs.find(args.ID); c.action.Name == "cancel" && j.cancel != nil {
		j.cancel(fail(ExitBroken, checkFirst, "the call was cancelled"))
	}
	reply, err := c.jobs.wait(ctx, args.ID)
	if err != nil {
		return c.refusal(err)
	}
	if c.action.Name == "cancel" {
		return Reply{}
	}
	return reply
}

func (b *Broker) listJobs(asJSON bool) []byte {
	all, questions := b.jobs.list(), b.Questions()
	var rows [][2]string
	for i, j := range all {
		if slices.ContainsFunc(questions, func(q Question) bool { return q.ID == j.ID }) {
			all[i].State = "waiting"
		}
		state := all[i].State
		if j.Exit != nil {
			state = fmt.Sprint("exit ", *j.Exit)
		}
		rows = append(rows, [2]string{fmt.Sprintf("%s  %s  %s", j.ID, j.Started.Format(time.RFC3339), state), j.Call})
	}
	if asJSON {
		return append(encode(all), '\n')
	}
	return []byte(columns("", rows))
}
