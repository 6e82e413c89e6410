package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/test/rig"
)

// bench is one group of measurements, in a home of its own. After the first
// failure it does nothing more, and err says why.
type bench struct {
	*rig.Rig
	dir    string
	nested bool
	env    []string
	err    error
}

func (b *bench) ok(err error) bool {
	if b.err == nil {
		b.err = err
	}
	return b.err == nil
}

// scaled returns n, or a smaller number where everything is ten times slower.
func (b *bench) scaled(n int) int {
	if b.nested {
		return max(3, n/4)
	}
	return n
}

func (b *bench) command(args ...string) *exec.Cmd {
	cmd := exec.Command(b.Binary, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "SANDBOX_HOME="+b.dir, "SANDBOX_CONFIG="+b.dir, "SANDBOX_DRIVER="+b.DriverName, "SANDBOX_NAME=", "SANDBOX_BOOT_TIMEOUT=10m")
	cmd.Env = append(cmd.Env, b.env...)
	return cmd
}

// time runs cmd, from before its process starts until after it has ended.
func (b *bench) time(cmd *exec.Cmd) time.Duration { return b.timeBeside(cmd, func(int) {}) }

// timeBeside is time that calls started with the PID.
func (b *bench) timeBeside(cmd *exec.Cmd, started func(pid int)) time.Duration {
	if b.err != nil {
		return 0
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	start := time.Now()
	err := cmd.Start()
	if err == nil {
		started(cmd.Process.Pid)
		err = cmd.Wait()
	}
	if err != nil {
		b.err = fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return time.Since(start)
}

// timeAndWeigh is time that also raises most to the peak of cmd's memory. The kernel's own account of a child starts at its parent's peak.
func (b *bench) timeAndWeigh(cmd *exec.Cmd, most *int64) time.Duration {
	var watching sync.WaitGroup
	defer watching.Wait()
	return b.timeBeside(cmd, func(pid int) {
		watching.Go(func() {
			for peak, err := peakMemory(pid); err == nil; peak, err = peakMemory(pid) {
				*most = max(*most, peak)
				time.Sleep(20 * time.Millisecond)
			}
		})
	})
}

// peakMemory fails once the process has ended.
func peakMemory(pid int) (int64, error) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kB int64
	_, err := fmt.Sscan(peak, &kB)
	return kB << 10, err
}

func (b *bench) sandbox(args ...string) time.Duration { return b.time(b.command(args...)) }

func (b *bench) list() (all []sandbox.Status) {
	if out, err := b.command("ls", "--json").Output(); b.ok(err) {
		b.ok(json.Unmarshal(out, &all))
	}
	return all
}

type measure = func() time.Duration

func (b *bench) timed(args ...string) measure {
	return func() time.Duration { return b.sandbox(args...) }
}

// medians takes the measures in turns, after one round to warm up.
func medians(rounds int, measures ...measure) []time.Duration {
	samples := make([][]time.Duration, len(measures))
	for range 1 + rounds {
		for i, m := range measures {
			samples[i] = append(samples[i], m())
		}
	}
	result := make([]time.Duration, len(measures))
	for i, s := range samples {
		result[i] = slices.Sorted(slices.Values(s[1:]))[rounds/2]
	}
	return result
}

func (b *bench) row(figure, measured, baseline, ratio, target string, met bool) {
	if !met {
		target += ", **missed**"
	}
	if b.err == nil {
		fmt.Printf("| %s | %s | %s | %s | %s |\n", figure, measured, baseline, ratio, target)
	}
}

func (b *bench) ratio(figure string, took time.Duration, baseline string, base time.Duration, most float64) {
	ratio := float64(took) / float64(base)
	b.row(figure, round(took), baseline+": "+round(base), fmt.Sprintf("%.2f", ratio), fmt.Sprint("≤ ", most), ratio <= most)
}

func (b *bench) memory(figure string, bytes, mostMB int64) {
	b.row(figure, fmt.Sprintf("%d MB", bytes/1e6), "", "", fmt.Sprintf("≤ %d MB", mostMB), bytes <= mostMB*1e6)
}

func round(d time.Duration) string {
	switch {
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	default:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
}
