package main

import (
	"context"
	"net/http"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/test/rig"
)

// client has one sandbox of a server at a time.
type client struct {
	*bench
	sdk rig.E2B
	box rig.Rental
}

// withServer runs `sandbox serve` while use does.
func (b *bench) withServer(use func(*client), flags ...string) {
	server := b.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	sdk, err := rig.Serve(server, b.command("serve", "--env"))
	if b.ok(err) {
		use(&client{bench: b, sdk: sdk})
		b.ok(server.Process.Signal(syscall.SIGTERM))
		b.ok(server.Wait())
	}
}

func (c *client) create() {
	var err error
	c.box, err = rig.Ask[rig.Rental](c.sdk, http.MethodPost, "/v2/sandboxes", "")
	c.ok(err)
}

func (c *client) kill() { c.ok(c.sdk.Kill(c.box)) }

func (c *client) runTrue() time.Duration {
	start := time.Now()
	c.ok(c.sdk.Run(c.box, "true"))
	return time.Since(start)
}

func (c *client) createAndRun() time.Duration {
	time.Sleep(2 * time.Second) // for the pool
	defer c.kill()
	start := time.Now()
	c.create()
	c.runTrue()
	return time.Since(start)
}

func (b *bench) serve(context.Context) {
	const first = "`serve`: create, and a first command"
	run := func() time.Duration {
		time.Sleep(2 * time.Second) // until the pool has been filled again
		return b.sandbox("run", "--", "true")
	}
	b.withServer(func(c *client) {
		took := medians(b.scaled(7), c.createAndRun, run)
		b.ratio(first, took[0], "`run -- true`", took[1], 1.2)
		c.create()
		name := c.box.Name()
		took = medians(b.scaled(50), c.runTrue, b.timed("exec", name, "--", "bash", "-lc", "true"), b.timed("exec", name, "--", "true"))
		b.ratio("`serve`: `true`, in the SDKs' login shell", took[0], "`exec -- bash -lc true`", took[1], 0.6)
		b.ratio("The same", took[0], "`exec -- true`", took[2], 0.6)
		c.kill()
	})
	b.withServer(func(c *client) {
		took := medians(b.scaled(7), c.createAndRun, run)
		b.ratio(first+", with `--pool 2`", took[0], "`run -- true`", took[1], 0.2)
	}, "--pool", "2")
}
