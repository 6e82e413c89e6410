package main

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/sparse"
)

func (b *bench) saves(context.Context) {
	fork := func(ram string, count int) measure {
		return func() time.Duration {
			names := []string{"source"}
			for i := range count {
				names = append(names, fmt.Sprint("fork", i))
			}
			b.sandbox("up", "source", "--cpus", "1", "--ram", ram)
			defer b.sandbox(append([]string{"rm", "-f"}, names...)...)
			return b.sandbox(append([]string{"fork"}, names...)...)
		}
	}
	took := medians(b.scaled(5), fork("512M", 1), fork("8G", 1), fork("512M", 10))
	b.ratio("`fork` of a fresh 8G sandbox", took[1], "of a 512M one", took[0], 1.3)
	b.ratio("Ten forks", took[2], "one", took[0], 3)

	b.sandbox("up", "--cpus", "1", "--ram", "8G")
	b.sandbox("snapshot", "save", "fresh")
	b.memory("Written by a save of that 8G sandbox", b.unshared("sandboxes/default/snapshots/fresh"), 64)
	b.sandbox("rm", "-f", "default")
	b.longestPause()
}

// unshared is the space of the files below dir that have no other link.
func (b *bench) unshared(dir string) (total int64) {
	b.ok(filepath.Walk(filepath.Join(b.dir, dir), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			total += sparse.Allocated(info)
		}
		return err
	}))
	return total
}

// longestPause forks a sandbox that is appending the time to a file on its disk.
func (b *bench) longestPause() {
	megabytes := b.scaled(2048)
	b.sandbox("up", "--ram", "512M")
	b.sandbox("exec", "--", "sh", "-c", fmt.Sprintf("head -c 1M /dev/urandom >noise; for i in $(seq %d); do echo noise; done | xargs cat >big; sync", megabytes))
	// The first save has the RAM that those writes have filled.
	b.sandbox("snapshot", "save", "first")
	b.sandbox("snapshot", "rm", "first")
	b.sandbox("exec", "-d", "--", "bash", "-c", "while sleep 0.02; do echo ${EPOCHREALTIME/./}; done >ticks")
	took := b.sandbox("fork", "default", "copy")
	ticks, err := b.command("exec", "--", "cat", "ticks").Output()
	b.ok(err)
	var longest, last, now time.Duration
	for line := range strings.Lines(string(ticks)) {
		if _, err := fmt.Sscan(line, &now); err == nil && last > 0 {
			longest = max(longest, (now-last)*time.Microsecond)
		}
		last = now
	}
	b.ratio(fmt.Sprintf("Longest pause of a writer, forked with %d MiB on its disk", megabytes), longest, "the `fork`", took, 0.25)
}
