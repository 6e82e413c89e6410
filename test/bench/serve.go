package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"time"
)

// client makes the calls that an SDK of E2B would, without its own start.
type client struct {
	*bench
	url, key string
	box      struct{ SandboxID, EnvdAccessToken string }
}

// withServer runs `sandbox serve` while use does.
func (b *bench) withServer(use func(*client), flags ...string) {
	server := b.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	server.Stderr = nil
	notes, err := server.StderrPipe()
	if !b.ok(err) || !b.ok(server.Start()) {
		return
	}
	_, _ = notes.Read(make([]byte, 4096)) // it listens
	go func() { _, _ = io.Copy(io.Discard, notes) }()
	env, err := b.command("serve", "--env").Output()
	if found := regexp.MustCompile(`KEY='(.*)'\n.*API_URL='(.*)'`).FindSubmatch(env); b.ok(err) {
		use(&client{bench: b, key: string(found[1]), url: string(found[2])})
	}
	b.ok(server.Process.Signal(os.Interrupt))
	b.ok(server.Wait())
}

func (c *client) call(method, path string, body []byte, headers ...string) []byte {
	request, _ := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	request.Header.Set("X-Api-Key", c.key)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	reply, err := http.DefaultClient.Do(request)
	if !c.ok(err) {
		return nil
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if c.ok(err) && reply.StatusCode >= http.StatusMultipleChoices {
		c.err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer
}

func (c *client) create() {
	c.ok(json.Unmarshal(c.call(http.MethodPost, "/v2/sandboxes", nil), &c.box))
}
func (c *client) kill() { c.call(http.MethodDelete, "/sandboxes/"+c.box.SandboxID, nil) }

func (c *client) runTrue() time.Duration {
	const message = `{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}, "stdin": false}`
	start := time.Now()
	events := c.call(http.MethodPost, "/process.Process/Start", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...),
		"Content-Type", "application/connect+json", "E2b-Sandbox-Id", c.box.SandboxID, "X-Access-Token", c.box.EnvdAccessToken)
	if c.err == nil && !bytes.Contains(events, []byte(`"exitCode":0`)) {
		c.err = fmt.Errorf("true failed: %q", events)
	}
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
		name := "e2b-" + c.box.SandboxID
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
