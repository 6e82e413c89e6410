package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"log"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// lateOutput is how long output may go on after a command has ended, from
// processes that it left behind. They live on, and write to the console.
const lateOutput = 200 * time.Millisecond

func (g *initState) exec(s *wire.Stream, cmd wire.Command) (exit wire.Exit, err error) {
	if cmd.AgentOf == "" || !cmd.Detach {
		return g.run(s, cmd)
	}
	refusal := g.agent.start(func() *job {
		exit, err = g.run(s, cmd)
		j, _ := g.processes.find(exit.ID)
		return j
	})
	return exit, cmp.Or(refusal, err)
}

func (g *initState) run(s *wire.Stream, cmd wire.Command) (wire.Exit, error) {
	p, err := g.start(cmd)
	if failed, ok := errors.AsType[startError](err); ok {
		exit := wire.Exit{Status: failed.status, Problem: failed.problem}
		blameImage(&exit, cmd, failed.problem)
		return exit, nil
	}
	if err != nil {
		return wire.Exit{}, err
	}
	j := g.processes.add(p)
	if cmd.Detach {
		g.detach(p, j)
		return wire.Exit{ID: j.ID}, nil
	}
	if p.isTerminal {
		p.controlStops(j, func() { _ = s.Send(wire.Stopped, nil) })
	}
	go func() {
		readCaller(s, j, p.stdio)
		j.signal(syscall.SIGKILL)
	}()
	g.supervise(p, j, s.SendFrame)
	return j.exit, nil
}

// detach has init itself look after p.
func (g *initState) detach(p *process, j *job) {
	if p.isTerminal {
		p.controlStops(j, j.screen.reportStop)
		go g.supervise(p, j, func(wire.Kind, wire.Frame, int) error { return nil })
		return
	}
	_ = p.in.Close()
	go g.supervise(p, j, func(_ wire.Kind, frame wire.Frame, n int) error {
		_, _ = os.Stdout.Write(frame.Payload()[:n]) // the console, which `sandbox logs` shows
		return nil
	})
}

// sendFunc passes on the first n bytes of a frame of output.
type sendFunc func(kind wire.Kind, frame wire.Frame, n int) error

// supervise returns once p has ended, and its output and exit status are in j.
func (g *initState) supervise(p *process, j *job, send sendFunc) {
	outputs := map[wire.Kind]*os.File{wire.Data: p.out}
	if !p.isTerminal {
		outputs[wire.Stderr] = p.err
	}
	keepAndSend := func(kind wire.Kind, frame wire.Frame, n int) error {
		j.keep(frame.Payload()[:n])
		return send(kind, frame, n)
	}
	var pumps sync.WaitGroup
	for kind, f := range outputs {
		pumps.Go(func() {
			switch open := pump(keepAndSend, kind, f); {
			case p.isTerminal:
				// Closing it now would hang up on a command that may not have ended.
			case open:
				go spill(f)
			default:
				_ = f.Close()
			}
		})
	}
	exit := g.wait(p, p.command.Timeout, j.signals)
	for _, f := range outputs {
		_ = f.SetReadDeadline(time.Now().Add(lateOutput))
	}
	// Whoever learns the exit status can count on what the command has written,
	// unless the command was cut short or a signal ends the wait.
	if flushed := g.disk.flushNow(); exit.Status <= 128 {
		select {
		case <-flushed:
		case <-j.signals:
		}
	}
	pumps.Wait()
	_ = p.in.Close()
	g.diagnose(&exit, p, j)
	g.processes.finish(j, exit)
}

// diagnose adds to exit what the guest knows of why a command went wrong.
func (g *initState) diagnose(exit *wire.Exit, p *process, j *job) {
	if exit.OutOfMemory = g.groups.oomKills() > p.oomKills; exit.OutOfMemory && j.Detached {
		log.Printf("the sandbox ran out of memory while %q ran, and a process was killed; --ram gives it more", j.Command)
	}
	if exit.Status == 0 || j.Detached {
		return
	}
	exit.DiskFull = g.disk.isFull()
	// A login shell's status and output are those of many commands.
	if len(p.command.Args) > 0 && imageConfig() != nil {
		output, _, _ := j.output.since(0)
		blameImage(exit, p.command, string(output))
	}
}

// wait delivers signals until the command ends. A command that was told to end,
// or ran out of time, takes everything that it started with it.
func (g *initState) wait(p *process, timeout time.Duration, signals <-chan syscall.Signal) wire.Exit {
	var exit wire.Exit
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	var hungUp <-chan struct{}
	if p.isTerminal {
		hungUp = g.hungUp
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
			cancelled = cancelled || sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 && sig != syscall.SIGCONT
			_ = syscall.Kill(-p.pid, sig)
			if sig == syscall.SIGKILL {
				p.group.kill()
			}
		case status := <-p.ended:
			if cancelled {
				p.group.destroy()
			} else {
				g.groups.release(p.group)
			}
			exit.Status = uint8(status.ExitStatus())
			if status.Signaled() {
				exit.Status = 128 + uint8(status.Signal())
			}
			return exit
		}
	}
}

// keyboard is where a caller's input goes.
type keyboard interface {
	typeIn(data []byte) error
	endInput(midLine bool)
	resize(size wire.WindowSize)
}

// readCaller acts on what a caller sends, until it has gone. It never waits for the
// command's input, so it always notices a signal. Without a keyboard it takes only signals.
func readCaller(s *wire.Stream, j *job, to keyboard) {
	in := &inputQueue{to: to, stream: s}
	for {
		kind, payload, err := s.Receive()
		switch {
		case err != nil:
			s.Abandon()
			return
		case kind == wire.Signal:
			var sig syscall.Signal
			if json.Unmarshal(payload, &sig) == nil {
				j.signal(sig)
			}
		case to == nil:
		case kind == wire.Data:
			in.add(payload, false)
		case kind == wire.End:
			in.add(nil, true)
		case kind == wire.Resize:
			var size wire.WindowSize
			if json.Unmarshal(payload, &size) == nil {
				to.resize(size)
			}
		}
	}
}

// inputQueue holds up to wire.InputWindow bytes for a command that is slow to read.
type inputQueue struct {
	to     keyboard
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

		if q.to.typeIn(data) != nil {
			return
		}
		q.spare, q.midLine = data, data[len(data)-1] != '\n'
		if q.taken += len(data); q.taken >= wire.InputWindow/4 {
			_ = wire.SendJSON(q.stream, wire.Credit, q.taken)
			q.taken = 0
		}
	}
}
