package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sandbox/sandbox/internal/guest"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
)

const chunk = 256 << 10

func (b *bench) stream(ctx context.Context) {
	size := int64(1 << 30)
	if b.nested {
		size /= 8
	}
	raw, stop := b.rawChannel(ctx)
	if b.err != nil {
		return
	}
	defer stop()
	b.sandbox("up")

	var cliMemory int64
	took := medians(3, func() time.Duration {
		cmd := b.command("exec", "--", "dd", "if=/dev/zero", fmt.Sprint("bs=", chunk), fmt.Sprint("count=", size/chunk))
		var received counter
		cmd.Stdout = &received
		took := b.timeAndWeigh(cmd, &cliMemory)
		if b.err == nil && int64(received) != size {
			b.err = fmt.Errorf("exec gave %d of %d bytes", received, size)
		}
		return took
	}, func() time.Duration {
		start := time.Now()
		b.ok(binary.Write(raw, binary.BigEndian, size))
		_, err := io.CopyBuffer(new(counter), io.LimitReader(raw, size), make([]byte, chunk))
		b.ok(err)
		return time.Since(start)
	})
	b.ratio(fmt.Sprintf("%d MiB out of `exec`", size>>20), took[0], "the raw channel", took[1], 2)
	b.memory("Peak memory of the CLI meanwhile", cliMemory, 60)
	for _, s := range b.list() {
		peak, err := peakMemory(s.SupervisorPID)
		b.ok(err)
		b.memory("Peak memory of the supervisor", peak, 60)
	}
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// rawChannel boots this program as init, and connects to it with no link,
// multiplexer, pipe or second process in between.
func (b *bench) rawChannel(ctx context.Context) (conn net.Conn, stop func()) {
	c, err := b.Machine(b.dir)
	if !b.ok(err) {
		return nil, nil
	}
	c.RAM, c.Console = int64(spec.Defaults.RAM), io.Discard
	if c.Initrd, err = machine.NewInitrd("/proc/self/exe", c.Modules); !b.ok(err) {
		return nil, nil
	}
	defer c.Initrd.Close()
	vm, err := b.Driver.Start(ctx, c.Spec)
	if !b.ok(err) {
		return nil, nil
	}
	if conn, err = vm.Dial(ctx); !b.ok(err) {
		vm.Kill()
	}
	return conn, vm.Kill
}

// rawGuest writes as many zeros as it is asked for, again and again. For a
// negative number it reads them, and then writes one.
func rawGuest() error {
	accept, err := guest.Listen()
	if err != nil {
		return err
	}
	conn, err := accept()
	for zeros := make([]byte, chunk); err == nil; {
		var size int64
		for err = binary.Read(conn, binary.BigEndian, &size); err == nil && size > 0; size -= chunk {
			_, err = conn.Write(zeros)
		}
		if size < 0 {
			_, _ = io.CopyBuffer(new(counter), io.LimitReader(conn, -size), make([]byte, chunk))
			_, err = conn.Write([]byte{0})
		}
	}
	return err
}
