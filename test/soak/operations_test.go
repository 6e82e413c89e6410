package soak

import (
	"crypto/md5"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var small = []string{"--cpus", "1", "--ram", "256M"}

// operations are listed as often as they should come.
var operations = []func(*soak, *box){
	(*soak).writeAndSync, (*soak).writeAndSync, (*soak).writeAndSync, (*soak).writeAndSync,
	(*soak).write, (*soak).write, (*soak).copyIn, (*soak).verify, (*soak).verify,
	(*soak).up, (*soak).down, (*soak).down, (*soak).suspend, (*soak).suspend, (*soak).reset,
	(*soak).save, (*soak).save, (*soak).restore, (*soak).restore, (*soak).remove, (*soak).throwaway,
	(*soak).removeAndUndo, (*soak).restoreAndUndo, (*soak).writeInJob, (*soak).killJob, (*soak).throwawayFrom,
}

func (s *soak) operate(b *box) {
	switch other := s.boxes[s.dice.IntN(len(s.boxes))]; {
	case b.exists():
		operations[s.dice.IntN(len(operations))](s, b)
	case other.exists():
		s.fork(other, b)
	default:
		s.up(b)
	}
}

// content is what `yes NAME | head -n lines` prints.
func content(name string) []byte { return []byte(strings.Repeat(name+"\n", lines)) }

const lines = 5000

func (s *soak) newFile() string { return fmt.Sprint("file", s.step) }

func (s *soak) writeBy(b *box, p promise, args ...string) {
	s.promise(b, p, func() bool { return s.attempt(b, args...) })
}

// promise has write make the step's file.
func (s *soak) promise(b *box, p promise, write func() (acknowledged bool)) {
	b.wrote(s.newFile(), unacknowledged)
	before := s.kills[supervisor] + s.kills[vmm]
	if write() && (p == durable || before == s.kills[supervisor]+s.kills[vmm]) {
		b.wrote(s.newFile(), p)
	}
}

func (s *soak) script() string { return fmt.Sprintf("yes %s | head -n %d >%[1]s", s.newFile(), lines) }

func (s *soak) write(b *box) { s.writeBy(b, cached, "exec", b.name, "--", "sh", "-ec", s.script()) }

func (s *soak) writeAndSync(b *box) {
	s.writeBy(b, durable, "exec", b.name, "--", "sh", "-ec", s.script()+"; sync")
}

// startJob returns the ID of a job, or "" if anything was killed meanwhile.
func (s *soak) startJob(b *box, script string) string {
	before := maps.Clone(s.kills)
	if !s.attempt(b, "exec", b.name, "-d", "-t", "--", "sh", "-ec", script) || !maps.Equal(before, s.kills) {
		return ""
	}
	return strings.TrimSpace(s.output)
}

// writeInJob has a job outlive a suspend.
func (s *soak) writeInJob(b *box) {
	b.wrote(s.newFile(), unacknowledged)
	if id := s.startJob(b, s.script()+"; sync"); id != "" {
		s.sandbox("suspend", b.name)
		b.disks = b.disks.flushed()
		s.writeBy(b, durable, "wait", "-n", b.name, id)
	}
}

func (s *soak) killJob(b *box) {
	if id := s.startJob(b, "sleep 9999"); id != "" {
		s.attempt(b, "kill", "-n", b.name, id)
	}
	s.attempt(b, "ps", "-n", b.name)
}

// throwawayFrom writes a file that the sandbox must never get.
func (s *soak) throwawayFrom(b *box) {
	s.attempt(&box{name: "run-*"}, "run", "--from", b.name, "--", "sh", "-ec", s.script()+"; sync")
}

func (s *soak) copyIn(b *box) {
	s.must(os.WriteFile(filepath.Join(s.dir, s.newFile()), content(s.newFile()), 0o600))
	s.writeBy(b, cached, "cp", s.newFile(), b.name+":")
}

func (s *soak) verify(b *box) {
	out := s.sandbox("exec", b.name, "--", "find", ".", "-name", "file*", "-exec", "md5sum", "{}", "+")
	whole := map[string]bool{}
	for line := range strings.Lines(out) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ./")
		whole[name] = sum == fmt.Sprintf("%x", md5.Sum(content(name)))
	}
	s.Logf("%3d %s has %d files", s.step, b.name, len(whole))
	if !b.saw(whole) {
		s.must(fmt.Errorf("%s has these files, whole or not: %v\nbut was promised one of %v", b.name, whole, b.disks))
	}
}

func (s *soak) up(b *box) {
	if (s.attempt(b, append([]string{"up", b.name}, small...)...) || s.listed(b)) && !b.exists() {
		b.disks = disks{{}}
	}
}

// flushBy runs a command after which the cache's contents are on the disk.
func (s *soak) flushBy(b *box, args ...string) {
	s.attempt(b, args...) // after a kill, nothing counts as cached any more
	b.disks = b.disks.flushed()
}

func (s *soak) down(b *box)    { s.flushBy(b, "down", b.name) }
func (s *soak) suspend(b *box) { s.flushBy(b, "suspend", b.name) }
func (s *soak) reset(b *box)   { s.flushBy(b, "reset", b.name) }

func (s *soak) save(b *box) {
	tag := fmt.Sprint("tag", s.step)
	if s.attempt(b, "snapshot", "save", tag, "-n", b.name) {
		b.snapshots = append(b.snapshots, snapshot{tag, b.disks.flushed()})
	}
	if len(b.snapshots) > 2 {
		s.attempt(b, "snapshot", "rm", b.snapshots[0].tag, "-n", b.name)
		b.snapshots = b.snapshots[1:]
	}
}

func (s *soak) restore(b *box) { s.tryRestore(b) }

func (s *soak) tryRestore(b *box) (acknowledged bool) {
	if len(b.snapshots) == 0 {
		s.save(b)
		return false
	}
	to := b.snapshots[s.dice.IntN(len(b.snapshots))]
	if acknowledged = s.attempt(b, "snapshot", "restore", to.tag, "-n", b.name); acknowledged {
		b.disks = nil
	}
	b.disks = slices.Concat(b.disks, to.disks.flushed())
	return acknowledged
}

func (s *soak) restoreAndUndo(b *box) {
	before := b.disks.with(cached, unacknowledged) // a kill may come before the flush
	if !s.tryRestore(b) {
		return
	}
	if s.attempt(b, "undo", b.name) {
		b.disks = nil
	}
	b.disks = slices.Concat(b.disks, before)
	s.verify(b)
}

func (s *soak) removeAndUndo(b *box) {
	s.flushBy(b, "rm", b.name)
	for !s.listed(b) {
		s.attempt(b, "undo", b.name)
	}
	s.verify(b)
}

func (s *soak) fork(from, to *box) {
	if s.attempt(from, "fork", from.name, to.name) || s.listed(to) {
		to.disks = from.disks.flushed()
	}
}

func (s *soak) remove(b *box) {
	s.verify(b)
	if s.attempt(b, "rm", "-f", b.name) || !s.listed(b) {
		*b = box{name: b.name}
	}
}

func (s *soak) throwaway(*box) {
	s.attempt(&box{name: "run-*"}, slices.Concat([]string{"run"}, small, []string{"--", "true"})...)
}
