package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

func (b *bench) commands(ctx context.Context) {
	if !b.nested {
		source, empty := filepath.Join(b.dir, "empty.go"), filepath.Join(b.dir, "empty")
		b.ok(os.WriteFile(source, []byte("package main\n\nfunc main() {}\n"), 0o600))
		b.time(exec.CommandContext(ctx, "go", "build", "-o", empty, source))
		took := medians(200, b.timed("version"), func() time.Duration { return b.time(exec.Command(empty)) })
		b.ratio("`version`", took[0], "an empty Go program", took[1], 10)
	}
	b.sandbox("up")
	took := medians(b.scaled(200), b.timed("exec", "--", "true"), b.timed("version"))
	b.ratio("`exec -- true`", took[0], "`version`", took[1], 5)
}

func (b *bench) starts(ctx context.Context) {
	took := medians(b.scaled(9), b.timed("run", "--", "true"), b.timed("run", "--cold", "--", "true"), func() time.Duration { return b.floor(ctx) })
	b.ratio("`run -- true`", took[0], "`run --cold -- true`", took[1], 0.2)
	b.ratio("`run -- true`", took[0], "a bare restore and one command", took[2], 2)

	b.sandbox("up")
	after := func(stop string, up ...string) measure {
		return func() time.Duration {
			b.sandbox(stop)
			return b.sandbox(up...)
		}
	}
	took = medians(b.scaled(7), after("down", "up", "--cold"), after("down", "up"), after("suspend", "up"))
	b.ratio("`up`, stopped", took[1], "`up --cold`", took[0], 0.25)
	b.ratio("`up`, suspended", took[2], "`up --cold`", took[0], 0.25)
}

// floor times the least that a run could take: the VMM restores the template,
// and the agent runs a command. There is no CLI, supervisor, disk or identity
// to make, and nothing to clear away.
func (b *bench) floor(ctx context.Context) time.Duration {
	d := spec.Defaults
	template, err := b.Cache.Current(fmt.Sprintf("template-%s-%dx%v-%s-%v", b.DriverName, d.CPUs, d.RAM, d.Profile, d.Disk))
	dir := filepath.Join(b.dir, "floor")
	defer os.RemoveAll(dir)
	if !b.ok(err) || !b.ok(os.Mkdir(dir, 0o700)) {
		return 0
	}
	c, err := b.Machine(dir)
	c.RAM, c.Restore, c.Bare = int64(d.RAM), template.Path("ram"), true
	if !b.ok(err) || !b.ok(os.Remove(c.Disk)) || !b.ok(images.WriteDisk(template, c.Disk)) {
		return 0
	}
	start := time.Now()
	m, err := machine.Boot(ctx, b.Driver, c)
	if !b.ok(err) {
		return 0
	}
	defer m.Kill()
	_, err = wire.Run(ctx, m.Open, wire.Command{Args: []string{"true"}}, wire.Streams{Stdout: io.Discard, Stderr: io.Discard})
	b.ok(err)
	return time.Since(start)
}

func (b *bench) many(context.Context) {
	const running = 20
	for i := range running {
		b.sandbox("up", fmt.Sprint("box", i))
		b.sandbox("exec", fmt.Sprint("box", i), "--", "true")
	}
	time.Sleep(10 * time.Second)
	var used int64
	for _, s := range b.list() {
		used += s.RAMUsed
	}
	b.memory("Private memory of each of 20 idle sandboxes", used/running, 100)

	// Listing only reads, so stopped sandboxes can be multiplied with hard links.
	b.sandbox("down", "--all")
	crowd := *b
	crowd.dir = filepath.Join(b.dir, "crowd")
	b.ok(os.MkdirAll(crowd.dir+"/sandboxes", 0o700))
	for i := range 10 * running {
		b.time(exec.Command("cp", "-al", b.dir+"/sandboxes/box0", fmt.Sprint(crowd.dir, "/sandboxes/box", i)))
	}
	took := medians(b.scaled(20), crowd.timed("ls"), b.timed("ls"))
	b.ok(crowd.err)
	b.ratio("`ls` of 200", took[0], "`ls` of 20", took[1], 10)
}

func (b *bench) firstRun(context.Context) {
	// Measured once, in an emulated guest on two cores.
	const debootstrap = 97 * time.Second
	cmd := b.command("run", "--", "uname", "-a")
	cmd.Env = append(cmd.Env, "SANDBOX_CACHE="+filepath.Join(b.dir, "cache"))
	b.ratio("First `run`, from an empty cache", b.time(cmd), "debootstrap's second stage, emulated (a constant)", debootstrap, 2)
}
