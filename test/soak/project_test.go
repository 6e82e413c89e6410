package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/sandbox"
)

// project is the part of the soak whose sandbox has a git repository, an agent and a memory.
type project struct {
	*soak
	box
	// notes are those that a command has acknowledged.
	notes []string
}

var projectOperations = []func(*project){
	(*project).edit, (*project).edit, (*project).work, (*project).work, (*project).runAgent, (*project).runAgent,
	(*project).read, (*project).apply, (*project).applyAndCommit, (*project).applyAndUndo, (*project).fetch, (*project).runTries,
	(*project).noteOutside, (*project).noteInside, (*project).push, (*project).stop, (*project).sleep,
}

// The agent is a shell, and its prompt a script.
var projectFiles = map[string]string{
	".config/sandbox/agents/dash.toml": "command = 'dash'\nstart = { unattended = ['-c', '{prompt}'] }\n",
	"project/sandbox.toml":             "agent = 'dash'\ncpus = 1\nram = '256M'\n",
}

func (p *project) start() {
	for name, text := range projectFiles {
		p.must(os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o700))
		p.must(os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
	}
	p.git("init", "-q")
	p.commit()
	p.sandbox("trust")
	p.sandbox("memory", "init", "--remote", filepath.Join(p.dir, "remote"))
	p.sandbox("up")
	p.box = box{name: "project", disks: disks{{}}}
}

// enter has commands run in the project, until leave is called.
func (p *project) enter() (leave func()) {
	p.workDir = filepath.Join(p.dir, "project")
	return func() { p.workDir = p.dir }
}

func (p *project) operate() {
	defer p.enter()()
	if !p.exists() {
		p.start()
	}
	projectOperations[p.dice.IntN(len(projectOperations))](p)
}

func (p *project) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=soak", "-c", "user.email=soak@example.com", "-c", "gc.autoDetach=false"}, args...)...)
	cmd.Dir, cmd.Env = p.workDir, p.rig.Environment(p.dir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.must(fmt.Errorf("git %q: %w\n%s", args, err, out))
	}
	return string(out)
}

func (p *project) commit() {
	p.git("add", "-A")
	p.git("commit", "-q", "--allow-empty", "-m", "work")
}

// edit is a promise by itself, since every command sends the project's files first.
func (p *project) edit() {
	p.must(os.WriteFile(filepath.Join(p.workDir, p.newFile()), content(p.newFile()), 0o600))
	p.wrote(p.newFile(), durable)
	p.attempt(&p.box, "sync")
}

func (p *project) work()  { p.writeAndSync(&p.box) }
func (p *project) read()  { p.verify(&p.box) }
func (p *project) stop()  { p.down(&p.box) }
func (p *project) sleep() { p.suspend(&p.box) }

// runAgent waits for an agent that has outlived its command.
func (p *project) runAgent() {
	p.writeBy(&p.box, durable, "agent", p.script()+"; sync")
	if !eventually(func() bool {
		var status sandbox.Status
		p.must(json.Unmarshal([]byte(p.sandbox("status", "--json")), &status))
		return status.Agent == nil || status.Agent.IsOver()
	}) {
		p.must(fmt.Errorf("the agent never ends: %s", p.sandbox("status")))
	}
}

// onHost says of each of the project's files whether it is whole.
func (p *project) onHost() map[string]bool {
	whole := map[string]bool{}
	paths, _ := filepath.Glob(filepath.Join(p.workDir, "file*"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		p.must(err)
		whole[filepath.Base(path)] = bytes.Equal(text, content(filepath.Base(path)))
	}
	return whole
}

func (p *project) tryApply() bool {
	acknowledged := p.attempt(&p.box, "apply")
	if acknowledged && !p.saw(p.onHost()) {
		p.must(fmt.Errorf("the project has these files, whole or not: %v\nbut was promised %v", p.onHost(), p.disks))
	}
	return acknowledged
}

func (p *project) apply() { p.tryApply() }

func (p *project) applyAndCommit() {
	if p.tryApply() {
		p.commit()
	}
}

// applyAndUndo first has `diff` end an earlier apply that was cut short.
func (p *project) applyAndUndo() {
	p.work()
	p.sandbox("diff", "--stat")
	before := p.onHost()
	if !p.tryApply() || maps.Equal(before, p.onHost()) {
		return
	}
	if p.attempt(&p.box, "undo") && !maps.Equal(before, p.onHost()) {
		p.must(fmt.Errorf("the project had %v, and after the undo has %v", before, p.onHost()))
	}
	p.read()
}

// expectOnBranch checks one file. A branch that is in the way would give the work another name, so all are deleted.
func (p *project) expectOnBranch(isPromised bool, branches ...string) {
	for _, branch := range branches {
		if isPromised && p.git("show", branch+":"+p.newFile()) != string(content(p.newFile())) {
			p.must(fmt.Errorf("%s lacks a part of %s", branch, p.newFile()))
		}
	}
	for branch := range strings.FieldsSeq(p.git("branch", "--format=%(refname:short)", "--list", "sandbox/*")) {
		p.git("branch", "-qD", branch)
	}
}

func (p *project) fetch() {
	p.expectOnBranch(false)
	p.work()
	p.expectOnBranch(p.attempt(&p.box, "fetch") && p.disks[0][p.newFile()] == durable, "sandbox/project")
}

// runTries writes a file that the sandbox itself must never get.
func (p *project) runTries() {
	p.expectOnBranch(false)
	before := maps.Clone(p.kills)
	p.attempt(&box{name: "project-*"}, "agent", "--tries", "2", "--check", "test -s "+p.newFile(), p.script())
	p.sandbox("rm", "-f", "project-1", "project-2")
	p.expectOnBranch(maps.Equal(before, p.kills), "sandbox/project-1", "sandbox/project-2")
}

func (p *project) noteBy(args ...string) {
	if text := fmt.Sprintf("event %d happened", p.step); p.attempt(&p.box, slices.Concat(args, []string{"memory", "note", text})...) {
		p.notes = append(p.notes, text)
	}
}

func (p *project) noteOutside() { p.noteBy() }
func (p *project) noteInside()  { p.noteBy("exec", "--", "sandbox") }
func (p *project) push()        { p.attempt(&p.box, "memory", "push") }

// finish finds every note in a new clone of the memory.
func (p *project) finish() {
	if !p.exists() {
		return
	}
	defer p.enter()()
	p.read()
	p.sandbox("rm", "-f")
	p.git("fsck", "--strict")
	p.sandbox("memory", "push")
	p.sandbox("memory", "pull", "--dir", "../clone", filepath.Join(p.dir, "remote"))
	events := p.git("-C", "../clone", "grep", "-h", "")
	for _, text := range p.notes {
		if n := strings.Count(events, text); n != 1 {
			p.Errorf("the memory has %q %d times", text, n)
		}
	}
}
