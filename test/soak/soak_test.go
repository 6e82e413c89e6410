// Package soak runs random commands on many sandboxes while it kills their
// processes, and checks that nothing is lost or left behind. `make soak` is the
// full run. A seed fixes the dice, but not what a kill meets.
package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/test/rig"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the random choices")
	steps     = flag.Int("operations", 20, "how many operations to make")
	sandboxes = flag.Int("sandboxes", 2, "how many sandboxes to spread them over")
)

// patience bounds every command. It is no measure of speed.
const patience = 10 * time.Minute

type soak struct {
	*testing.T
	rig *rig.Rig
	dir string
	// workDir is where commands run.
	workDir string
	dice    *rand.Rand
	boxes   []*box
	step    int
	// took is how long each command last ran, and so when a kill can still meet it.
	took  map[string]time.Duration
	kills map[victim]int
	// output is that of the last attempt.
	output string
}

func TestSoak(t *testing.T) {
	r, err := rig.New(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	s := &soak{T: t, rig: r, dir: t.TempDir(), dice: rand.New(rand.NewPCG(*seed, 0)), took: map[string]time.Duration{}, kills: map[victim]int{}}
	s.workDir = s.dir
	s.must(os.Mkdir(filepath.Join(s.dir, "tmp"), 0o700))
	s.must(adoptOrphans())
	t.Cleanup(killDescendants)
	for i := range *sandboxes {
		s.boxes = append(s.boxes, &box{name: fmt.Sprint("box", i)})
	}

	project, served := &project{soak: s}, &served{soak: s}
	for s.step = 1; s.step <= *steps; s.step++ {
		switch s.dice.IntN(5) {
		case 0:
			project.operate()
		case 1:
			served.operate()
		default:
			s.operate(s.boxes[s.dice.IntN(len(s.boxes))])
		}
	}
	t.Logf("seed %d: %d operations; killed %v", *seed, *steps, s.kills)

	project.finish()
	served.finish()
	for _, b := range s.boxes {
		if b.exists() {
			s.verify(b)
		}
	}
	s.sandbox("down", "--all")
	s.expectNoProcess()
	s.list()
	s.expectNone("home/sandboxes/.*", "home/sandboxes/*/*.sock", "home/sandboxes/*/draft", "home/sandboxes/*/next", "home/sandboxes/*/live/ram*")
	for _, b := range s.boxes {
		s.sandbox("rm", "-f", b.name)
	}
	s.expectNoProcess()
	s.expectNone("home/sandboxes/*", "tmp/*")
	s.must(filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSocket {
			t.Errorf("a socket is left: %s", path)
		}
		return err
	}))
}

func (s *soak) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("seed %d, operation %d: %v", *seed, s.step, err)
	}
}

func (s *soak) expectNone(patterns ...string) {
	s.Helper()
	for _, pattern := range patterns {
		if left, _ := filepath.Glob(filepath.Join(s.dir, pattern)); len(left) > 0 {
			s.Errorf("left behind: %v", left)
		}
	}
}

func (s *soak) expectNoProcess() {
	s.Helper()
	if !eventually(func() bool { return len(descendants()) == 0 }) {
		s.Errorf("processes are left: %v", descendants())
	}
}

func (s *soak) binary(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.rig.Binary, args...)
	cmd.Dir, cmd.Env = s.workDir, append(s.rig.Environment(s.dir), "TMPDIR="+filepath.Join(s.dir, "tmp"))
	return cmd
}

// meanwhile is what happens to a command or a call while it is under way. It may be nil.
type meanwhile func(cli *os.Process, ended <-chan struct{})

func (m meanwhile) during(cli *os.Process, wait func() error) (err error) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = wait()
	}()
	if m != nil {
		m(cli, ended)
	}
	<-ended
	return err
}

// run runs a command, and returns its output.
func (s *soak) run(args []string, meanwhile meanwhile) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.binary(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	s.must(cmd.Start())
	err := meanwhile.during(cmd.Process, cmd.Wait)
	if ctx.Err() != nil || bytes.Contains(stderr.Bytes(), []byte("goroutine ")) {
		s.must(fmt.Errorf("%q hung or crashed:\n%s", args, &stderr))
	}
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s%s", args, err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// sandbox runs a command that nothing disturbs, and that must therefore work.
func (s *soak) sandbox(args ...string) string {
	s.Helper()
	out, err := s.run(args, nil)
	s.must(err)
	return out
}

// attempt runs a command on b, with a kill one time in four, and reports whether it succeeded.
func (s *soak) attempt(b *box, args ...string) (acknowledged bool) {
	s.Helper()
	return s.disturb(b, args, func(meanwhile meanwhile) (err error) {
		s.output, err = s.run(args, meanwhile)
		return err
	})
}

// disturb is attempt for anything that do does. args describe that.
func (s *soak) disturb(b *box, args []string, do func(meanwhile) error) (acknowledged bool) {
	s.Helper()
	target, moment := victim(""), s.dice.Float64()
	if n := s.dice.IntN(4 * len(victims)); n < len(victims) {
		target = victims[n]
	}
	began, killed := time.Now(), false
	err := do(func(cli *os.Process, ended <-chan struct{}) {
		if target == "" {
			return
		}
		select {
		case <-ended:
		case <-time.After(time.Duration(moment * float64(s.took[args[0]]))):
		}
		killed = target.kill(cli, b.name)
	})
	outcome := "undisturbed"
	if killed {
		s.kills[target]++
		b.crash()
		outcome = fmt.Sprintf("%s killed, acknowledged: %t", target, err == nil)
	} else {
		s.took[args[0]] = time.Since(began)
	}
	s.Logf("%3d %.30q: %s", s.step, args, outcome)
	if !killed {
		s.must(err)
	}
	return err == nil
}

// list returns the names of the sandboxes, none of which may be unreadable.
func (s *soak) list() (names []string) {
	var all []sandbox.Status
	s.must(json.Unmarshal([]byte(s.sandbox("ls", "--json")), &all))
	for _, status := range all {
		if status.State == control.Unreadable {
			s.must(errors.New(status.Problem))
		}
		names = append(names, status.Name)
	}
	return names
}

func (s *soak) listed(b *box) bool { return slices.Contains(s.list(), b.name) }

func eventually(ok func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
