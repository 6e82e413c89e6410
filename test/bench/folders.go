package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// folders does the same work in a live folder and on the sandbox's disk.
func (b *bench) folders(context.Context) {
	const files, live, disk = 5_000, "/live", "/home/agent/copy"
	size := 256
	if b.nested {
		size /= 8
	}
	// No folder in the cache can be mounted, and the temporary directory may not be on a disk.
	outside, err := os.MkdirTemp(filepath.Dir(b.Cache.Dir), "sandbox-bench-")
	if !b.ok(err) {
		return
	}
	defer os.RemoveAll(outside)
	project := filepath.Join(outside, "project")
	b.time(exec.Command("mv", b.project(files), project))
	// With :git the guest's git can note the files' owner in the index, as it does on the disk.
	b.sandbox("up", "-v", project+":"+live+":git")
	b.shell(project, fmt.Sprintf("tar c . | (cd / && sandbox exec -- sh -c 'mkdir %s && tar x -C %[1]s')", disk))

	compare := func(figure string, rounds int, prepare, script string) {
		in := func(dir string) measure {
			run := b.timed("exec", "-w", dir, "--", "sh", "-ec", script)
			if prepare == "" {
				return run
			}
			return after(b.timed("exec", "-w", dir, "--", "sh", "-ec", prepare), run)
		}
		took := medians(rounds, in(live), in(disk))
		b.ratio(figure, took[0], "on the disk", took[1], 2.5)
	}
	const forget, status = "sudo sh -c 'sync; echo 3 >/proc/sys/vm/drop_caches'", `test -z "$(git status --short)"`
	for _, block := range []int{1024, 128} {
		write := fmt.Sprintf("dd if=/dev/zero of=big.o bs=%dK count=%d conv=fsync", block, size<<10/block)
		compare(fmt.Sprintf("Writing %d MiB to a live folder in blocks of %d KiB, with `fsync`", size, block), 3, "rm -f big.o", write)
	}
	compare("Reading them, not cached", 3, forget, "cat big.o >/dev/null")
	compare(fmt.Sprintf("`git status` of %d files there", files), b.scaled(9), "", status)
	compare("The same, not cached", 3, forget, status)
	b.hotReload("From an edit on the host to a watcher there", "default", project, live)
}

// after returns m with a step before it that is not timed.
func after(prepare, m measure) measure {
	return func() time.Duration {
		prepare()
		return m()
	}
}
