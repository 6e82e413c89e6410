package guest

import (
	"encoding/json"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// lateOutput is how long output may go on after a command has ended, from
// processes that it left behind. They live on, and write to the console.
const lateOutput = 200 * time.Millisecond

func (a *agent) exec(s *wire.Stream, cmd wire.Command) (wire.Exit, error) {
	p, err := a.start(cmd)
	if failed, ok := errors.AsType[startError](err); ok {
		return wire.Exit{Status: failed.status, Problem: failed.problem}, nil
	}
	if err != nil {
		return wire.Exit{}, err
	}
	outputs := map[wire.Kind]*os.File{wire.Data: p.out}
	if !p.isTerminal {
		outputs[wire.Stderr] = p.err
	}
	if cmd.Detach {
		_ = p.in.Close()
		for _, f := range outputs {
			go spill(f)
		}
		go func() {
			a.wait(p, cmd.Timeout, nil)
			a.disk.flushSoon()
		}()
		return wire.Exit{}, nil
	}

	signals, done := make(chan syscall.Signal), make(chan struct{})
	defer close(done)
	go func() {
		p.obey(s, signals, done)
		// By now the caller has its reply, which a flush would have held up.
		<-done
		a.disk.flushSoon()
	}()
	var pumps sync.WaitGroup
	for kind, f := range outputs {
		pumps.Go(func() {
			switch open := pump(s, kind, f); {
			case p.isTerminal:
				// Closing it now would hang up on a command that may not have ended.
			case open:
				go spill(f)
			default:
				_ = f.Close()
			}
		})
	}
	exit := a.wait(p, cmd.Timeout, signals)
	for _, f := range outputs {
		_ = f.SetReadDeadline(time.Now().Add(lateOutput))
	}
	pumps.Wait()
	_ = p.in.Close()
	return exit, nil
}

// wait delivers signals until the command ends. A command that was told to end,
// or ran out of time, takes everything that it started with it.
func (a *agent) wait(p *process, timeout time.Duration, signals <-chan syscall.Signal) wire.Exit {
	var exit wire.Exit
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	var hungUp <-chan struct{}
	if p.isTerminal {
		hungUp = a.hungUp
	}
	for cancelled := false; ; {
		select {
		case <-hungUp:
			hungUp = nil
			_ = syscall.Kill(-p.pid, syscall.SIGHUP)
		case <-expired:
			exit.TimedOut, cancelled = true, true
			p.group.kill()
		case sig := <-signals:
			cancelled = cancelled || sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2
			_ = syscall.Kill(-p.pid, sig)
			if sig == syscall.SIGKILL {
				p.group.kill()
			}
		case status := <-p.ended:
			if cancelled {
				p.group.destroy()
			} else {
				a.groups.release(p.group)
			}
			exit.Status = uint8(status.ExitStatus())
			if status.Signaled() {
				exit.Status = 128 + uint8(status.Signal())
			}
			return exit
		}
	}
}

// obey reads what the caller sends. It never waits for the command, so it
// always notices a signal, or that the caller has gone.
func (p *process) obey(s *wire.Stream, signals chan<- syscall.Signal, done <-chan struct{}) {
	raise := func(sig syscall.Signal) {
		select {
		case signals <- sig:
		case <-done:
		}
	}
	in := &inputQueue{to: p.stdio, stream: s}
	for {
		kind, payload, err := s.Receive()
		if err != nil {
			s.Abandon()
			raise(syscall.SIGKILL)
			return
		}
		switch kind {
		case wire.Data:
			in.add(payload, false)
		case wire.End:
			in.add(nil, true)
		case wire.Resize:
			var size wire.WindowSize
			if json.Unmarshal(payload, &size) == nil {
				p.resize(size)
			}
		case wire.Signal:
			var sig syscall.Signal
			if json.Unmarshal(payload, &sig) == nil {
				raise(sig)
			}
		}
	}
}

// inputQueue holds up to wire.InputWindow bytes for a command that is slow to read.
type inputQueue struct {
	to     *stdio
	stream *wire.Stream

	mu      sync.Mutex
	waiting []byte
	ended   bool
	feeding bool

	// These belong to feed.
	spare   []byte
	taken   int // bytes not yet credited
	midLine bool
}

func (q *inputQueue) add(data []byte, end bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting, q.ended = append(q.waiting, data...), end
	if !q.feeding {
		q.feeding = true
		go q.feed()
	}
}

// feed runs while there is input waiting. If the command has closed its input,
// feed stops for good, and the caller runs out of credit.
func (q *inputQueue) feed() {
	for {
		q.mu.Lock()
		data, ended := q.waiting, q.ended
		if len(data) == 0 {
			q.feeding = ended
			q.mu.Unlock()
			if ended {
				q.to.endInput(q.midLine)
			}
			return
		}
		q.waiting = q.spare[:0]
		q.mu.Unlock()

		if _, err := q.to.in.Write(data); err != nil {
			return
		}
		q.spare, q.midLine = data, data[len(data)-1] != '\n'
		if q.taken += len(data); q.taken >= wire.InputWindow/4 {
			_ = wire.SendJSON(q.stream, wire.Credit, q.taken)
			q.taken = 0
		}
	}
}
