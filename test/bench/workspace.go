package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

func (b *bench) workspace(ctx context.Context) {
	b.largeFile()
	b.editAndRun()
	sizes := []int{5_000, 50_000}
	if b.nested {
		sizes = sizes[:1]
	}
	for _, files := range sizes {
		project := b.project(files)
		b.firstCopy(project, files)
		b.check(ctx, project, files)
		b.shell(project, "sandbox rm -f tar; sandbox up copy --sync watch")
		b.hotReload(fmt.Sprintf("From an edit to a watcher with `--sync watch`, among %d files", files), "copy", project, wire.Workspace)
	}
}

// editAndRun times the commands of a day's work, with a second's rest before each.
func (b *bench) editAndRun() {
	project := b.project(200)
	b.shell(project, "sandbox up edited")
	rested := func(script string) measure {
		return func() time.Duration {
			time.Sleep(time.Second)
			return b.shell(project, script)
		}
	}
	took := medians(b.scaled(15), rested("sandbox exec edited -- true"), rested("echo $$ >edit; sandbox exec edited -- true"), rested("sandbox diff -n edited"))
	b.ratio("`exec -- true` after an edit, among 200 files", took[1], "without one", took[0], 2.5)
	b.ratio("`diff` there", took[2], "the same", took[0], 2)
	b.shell(project, "sandbox rm -f edited")
}

func (b *bench) shell(dir, script string) time.Duration {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, b.command().Env
	cmd.Env = append(cmd.Env, "PATH="+b.Dir+":"+os.Getenv("PATH"))
	return b.time(cmd)
}

// project makes a packed repository of files of 2 KiB on average, twenty to a folder.
func (b *bench) project(files int) string {
	dir := filepath.Join(b.dir, fmt.Sprint("project-", files))
	random, then := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-time.Hour)
	for i := 0; i < files && b.err == nil; i++ {
		path := fmt.Sprintf("%s/pkg%d/part%d/file%d.c", dir, i/400, i/20%20, i%20)
		var text []byte
		for range 1 + random.IntN(160) {
			text = fmt.Appendf(text, "int value%d = %d;\n", random.IntN(1000), random.Uint32())
		}
		b.ok(os.MkdirAll(filepath.Dir(path), 0o755))
		b.ok(os.WriteFile(path, text, 0o644))
		b.ok(os.Chtimes(path, then, then))
	}
	b.shell(dir, `printf '*.o\n/build/\nnode_modules/\n' >.gitignore; touch -d yesterday .gitignore; git init -q
		git -c core.bigFileThreshold=1 add -A; git -c gc.auto=0 -c user.name=b -c user.email=b commit -qm first; git repack -adq --window=0`)
	return dir
}

// firstCopy times a sandbox that is up and has nothing: its project is empty while it starts.
func (b *bench) firstCopy(project string, files int) {
	rounds := 3
	if files > 5_000 {
		rounds = 1
	}
	took := medians(rounds, func() time.Duration {
		b.shell(project, `sandbox rm -f copy; mkdir -p ../aside/git; mv .git/* ../aside/git; mv pkg* .gitignore ../aside
			sandbox up copy; sandbox exec copy -- true; mv ../aside/git/* .git; mv ../aside/pkg* ../aside/.gitignore .`)
		took := b.shell(project, "sandbox exec copy -- true")
		b.shell("/", fmt.Sprintf("sandbox exec copy -- git ls-files 'pkg*' | wc -l | grep -x %d", files))
		return took
	}, func() time.Duration {
		b.shell("/", "sandbox rm -f tar; sandbox up tar; sandbox exec tar -- true")
		return b.shell(project, "tar c . | sandbox exec tar -- tar x")
	})
	b.ratio(fmt.Sprintf("First copy of %d files", files), took[0], "`tar` into `exec`", took[1], 2)
}

// check times in this process what `exec` does first, since a guest's noise would drown it.
func (b *bench) check(ctx context.Context, project string, files int) {
	m := sandbox.Manager{Caller: sandbox.Caller{Env: config.Env{Vars: []string{"SANDBOX_HOME=" + b.dir}, WorkDir: project}, Report: silent{}}, Home: state.Home(b.dir), Cache: b.Cache}
	s, err := m.Find("copy")
	b.ok(err)
	took := medians(20, func() time.Duration {
		start := time.Now()
		_, err := s.Command(ctx, wire.Command{}, sandbox.CommandOptions{})
		b.ok(err)
		return time.Since(start)
	}, func() time.Duration {
		cmd := exec.Command("git", "status")
		cmd.Dir = project
		return b.time(cmd)
	})
	b.ratio(fmt.Sprintf("The check before `exec`, of %d files", files), took[0], "`git status`", took[1], 2)
}

func (b *bench) largeFile() {
	project := filepath.Join(b.dir, "large")
	b.shell(b.dir, "mkdir large; cd large; touch sandbox.toml; sandbox up; truncate -s 512M in")
	var most int64
	for _, args := range [][]string{{"exec", "--", "mv", "in", "out"}, {"apply"}} {
		cmd := b.command(args...)
		cmd.Dir = project
		b.timeAndWeigh(cmd, &most)
	}
	b.sandbox("rm", "large")
	b.memory("Peak memory of the CLI, sending and applying a file of 512 MiB", most, 60)
}

type silent struct{}

func (silent) Notef(string, ...any)                     {}
func (silent) Warnf(string, ...any)                     {}
func (silent) Task(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }
func (silent) Spin(string) func()                       { return func() {} }
