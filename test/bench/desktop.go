package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

func (b *bench) desktop(context.Context) {
	screenshot := []string{"desktop", "screenshot", b.dir + "/screen.png"}
	first := func(flags ...string) measure {
		return func() time.Duration {
			b.sandbox("rm", "-f", "default")
			return b.sandbox(append([]string{"up", "--profile", "desktop"}, flags...)...) + b.sandbox(screenshot...)
		}
	}
	b.sandbox("up", "--profile", "desktop")
	took := medians(b.scaled(3), first("--cold"), first())
	b.ratio("A new desktop, to its first screenshot", took[1], "the same with `--cold`", took[0], 0.1)
	took = medians(b.scaled(40), b.timed(screenshot...), b.timed("exec", "--", "true"))
	b.ratio("`desktop screenshot`", took[0], "`exec -- true`", took[1], 10)

	time.Sleep(10 * time.Second)
	for _, s := range b.list() {
		const idle = time.Minute
		before := b.cpuTime(s.VMMPID) + b.cpuTime(s.SupervisorPID)
		time.Sleep(idle)
		percent := 100 * float64(b.cpuTime(s.VMMPID)+b.cpuTime(s.SupervisorPID)-before) / float64(idle)
		b.row("An idle desktop, with its VMM and supervisor", fmt.Sprintf("%.2f%% of a core", percent), "", "", "< 2%", percent < 2)
	}
}

// cpuTime is what a process has used, in all its threads.
func (b *bench) cpuTime(pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if !b.ok(err) {
		return 0
	}
	const tick = 10 * time.Millisecond
	var user, system time.Duration
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	b.ok(err)
	return (user + system) * tick
}
