package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/creack/pty"
)

func (b *bench) jobs(context.Context) {
	b.sandbox("up")
	// Both run the same shell, whose line editor makes the echo.
	b.sandbox("exec", "-d", "-t", "--", "bash", "-l")
	took := medians(b.scaled(50), b.timed("ps"), b.timed("exec", "--", "true"))
	b.ratio("`ps`", took[0], "`exec -- true`", took[1], 2)

	attached, endAttached := b.echoOf("attach")
	defer endAttached()
	shell, endShell := b.echoOf("shell")
	defer endShell()
	if b.err == nil {
		took = medians(b.scaled(400), attached, shell)
		b.ratio("A key's echo through `attach`", took[0], "through `shell`", took[1], 1.05)
	}
}

// echoOf starts a command that shows a shell. Its measure types a key, and erases it afterwards.
func (b *bench) echoOf(args ...string) (echo measure, end func()) {
	cmd := b.command(args...)
	cmd.Stderr = nil
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if !b.ok(err) {
		return nil, func() {}
	}
	b.readUntil(terminal, "$ ")
	typeKey := func(key, reply string) {
		_, err := terminal.WriteString(key)
		b.ok(err)
		b.readUntil(terminal, reply)
	}
	return func() time.Duration {
		start := time.Now()
		typeKey("x", "x")
		took := time.Since(start)
		typeKey("\x7f", "\b")
		return took
	}, func() { _, _ = terminal.Close(), cmd.Wait() }
}

func (b *bench) readUntil(terminal *os.File, text string) {
	buffer := make([]byte, 4096)
	for seen := ""; b.err == nil && !strings.Contains(seen, text); {
		n, err := terminal.Read(buffer)
		b.ok(err)
		seen += string(buffer[:n])
	}
}
